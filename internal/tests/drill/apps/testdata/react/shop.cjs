// A shop that streams its pages: the header and the shell leave at once, and the
// rest follows when the catalogue has answered. The catalogue is a thread that
// takes queries in order, as a database connection does.
const http = require("node:http");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");
const { createElement: h, Suspense, use } = require("react");
const { renderToPipeableStream } = require("react-dom/server");

const PRODUCTS = 60_000;

function editDistance(a, b) {
  const row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    let diagonal = row[0]++;
    for (let j = 1; j <= b.length; j++) {
      const best = Math.min(row[j] + 1, row[j - 1] + 1, diagonal + (a[i - 1] === b[j - 1] ? 0 : 1));
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row[b.length];
}

function serveCatalogue() {
  const products = Array.from({ length: PRODUCTS }, (_, id) => ({ id, name: `Product ${(id * 2654435761).toString(36)}`, cents: (id * 7919) % 10_000 }));
  const search = (text) =>
    products.map((product) => ({ product, distance: editDistance(text, product.name) }))
      .sort((a, b) => a.distance - b.distance).slice(0, 40).map((match) => match.product);
  parentPort.on("message", ({ text, id }) => parentPort.postMessage(text ? search(text) : products.slice(id, id + 40)));
}

function Products({ answer, title }) {
  const items = use(answer).map((p) => h("li", { key: p.id }, h("a", { href: `/products/${p.id}` }, p.name), ` ${p.cents / 100}`));
  return h("main", null, h("ul", null, items), h("p", null, `End of ${title}.`));
}

function Page(props) {
  return h("html", null,
    h("head", null, h("title", null, props.title), h("link", { rel: "stylesheet", href: "/assets/site.css" })),
    h("body", null, h("h1", null, "Shop"), h(Suspense, { fallback: "Loading" }, h(Products, props)), h("script", { src: "/assets/site.js" })));
}

function serveShop(host, port) {
  const waiting = [];
  const catalogue = new Worker(__filename).on("message", (answer) => waiting.shift()(answer));
  const ask = (query) => new Promise((resolve) => {
    waiting.push(resolve);
    catalogue.postMessage(query);
  });
  const server = http.createServer(async (request, response) => {
    const url = new URL(request.url, "http://site.example");
    const [, section, rest] = url.pathname.split("/");
    const send = (type, body) => response.setHeader("Content-Type", type).end(body);
    const stream = (title, query) => {
      const page = renderToPipeableStream(h(Page, { title, answer: ask(query) }), {
        onShellReady: () => page.pipe(response.setHeader("Content-Type", "text/html")),
        onError() {}, // A page that failed lacks its last line.
      });
    };
    switch (section) {
      case "products":
        return stream(`product ${rest}`, { id: Number(rest) });
      case "search":
        return stream(`search ${url.searchParams.get("q")}`, { text: url.searchParams.get("q") });
      case "stock":
        return send("application/json", JSON.stringify((await ask({ id: Number(rest) }))[0]));
      case "cart":
        return request.resume().on("end", async () => send("text/html", `<p>Added ${(await ask({ id: Number(rest) }))[0].id}.</p>`));
      case "assets":
        return send(rest.endsWith(".css") ? "text/css" : "text/javascript", "/* padding */\n".repeat(1000) + "/* end */");
      default:
        response.writeHead(404).end();
    }
  });
  // The proxy closes idle connections, so that it never reuses one that is being closed.
  server.keepAliveTimeout = 0;
  server.listen(port, host);
}

if (isMainThread) serveShop(...process.argv[2].split(":"));
else serveCatalogue();
