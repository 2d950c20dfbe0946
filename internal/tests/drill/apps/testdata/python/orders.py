"""A book of orders: pages, an API, a form, and an export that is built whole before it is sent."""

import csv
import io
import sqlite3
import time

from flask import Flask, Response, request

ORDERS = 20_000
# The export is sized in CPU time, so that it is as long on any machine.
EXPORT_SECONDS = 2.3

app = Flask(__name__)
db = sqlite3.connect(":memory:")
db.row_factory = sqlite3.Row
db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT)")
db.executemany("INSERT INTO orders VALUES (?, ?, ?, '')", ((n, n % 500, n * 7919 % 100_000) for n in range(ORDERS)))

PAGE = app.jinja_env.from_string("""<!doctype html><html><title>Customer {{ customer }}</title>
<link rel="stylesheet" href="/assets/site.css"><script src="/assets/site.js"></script><table>
{% for o in orders %}<tr><td>{{ o.id }}<td>{{ "%.2f" | format(o.cents / 100) }}<td>{{ o.note }}{% endfor %}
</table><p>End of customer {{ customer }}.</p></html>""")


@app.get("/customers/<int:customer>")
def page(customer):
    return PAGE.render(customer=customer, orders=db.execute("SELECT * FROM orders WHERE customer = ?", (customer,)))


@app.get("/assets/site.<any(css, js):kind>")
def asset(kind):
    return Response("/* padding */\n" * 1000 + "/* end */", mimetype="text/css" if kind == "css" else "text/javascript")


@app.get("/v1/orders/<int:order>")
def api(order):
    return dict(db.execute("SELECT * FROM orders WHERE id = ?", (order,)).fetchone())


@app.post("/notes")
def note():
    db.execute("UPDATE orders SET note = ? WHERE id = ?", (request.form["note"], request.form["order"]))
    return f"<!doctype html><p>Saved order {int(request.form['order'])}.</p>"


@app.get("/export")
def export():
    text = io.StringIO()
    rows = csv.writer(text)
    end = time.process_time() + EXPORT_SECONDS
    customer = request.args.get("from", 0, int)
    while time.process_time() < end:
        rows.writerow(db.execute("SELECT ?1, count(*), sum(cents) FROM orders WHERE customer = ?1 % 500", (customer,)).fetchone())
        customer += 1
    rows.writerow(["end of export"])
    return Response(text.getvalue(), mimetype="text/csv")
