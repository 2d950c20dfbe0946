// The state of the process that answers.

import { bytes, count, plural } from "../format.js";
import { element, withProperties } from "../view.js";

const node = withProperties(element("p", "full quiet"), { id: "node" });

export default {
  node,
  update({ status: { memory, redis, held_requests } }) {
    node.textContent = [
      `Memory: ${bytes(memory.bytes)} of ${bytes(memory.ceiling)}, ${plural(memory.keys, "key")}`,
      held_requests > 0 && `${count(held_requests)} held in queues`,
      redis ? `Redis is ${redis.up ? "up" : "down"}, sync ${redis.sync}. Bans and orders reach every node; all figures are this node's` : "No Redis: limits are local",
    ].filter(Boolean).join(" · ");
  },
};
