// express-session keeps each visitor's basket on the server, through connect-redis.

import assert from "node:assert/strict";
import { once } from "node:events";
import { RedisStore } from "connect-redis";
import express from "express";
import session from "express-session";
import { createClient } from "redis";
import { eventually, restartServer, socket } from "./support.mjs";

function shop(store) {
  const app = express();
  const cookie = { maxAge: 600_000 };
  app.use(session({ store, cookie, secret: "tea", resave: false, saveUninitialized: false }));
  app.get("/add/:item", (request, response) => {
    request.session.basket = [...(request.session.basket ?? []), request.params.item];
    response.json(request.session.basket);
  });
  app.get("/basket", (request, response) => response.json(request.session.basket ?? []));
  app.get("/hurry", (request, response) => {
    request.session.cookie.maxAge = 1000;
    response.json("hurry");
  });
  app.get("/leave", (request, response) => request.session.destroy(() => response.json("bye")));
  return app;
}

// A function that fetches a path, and keeps its cookie.
function visitor(port) {
  let cookie = "";
  return async (path) => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { headers: { cookie } });
    cookie = response.headers.get("set-cookie")?.split(";")[0] ?? cookie;
    return response.json();
  };
}

const client = createClient({ socket: { path: socket } });
// It reports each lost connection, and connects again by itself.
client.on("error", (error) => console.error(error.message));
await client.connect();
const store = new RedisStore({ client });
const listener = shop(store).listen(0, "127.0.0.1");
await once(listener, "listening");

const ann = visitor(listener.address().port);
const bob = visitor(listener.address().port);
assert.deepEqual(await ann("/add/tea"), ["tea"]);
assert.deepEqual(await bob("/add/jam"), ["jam"]);

await restartServer();
await eventually(() => client.ping().catch(() => false));

assert.deepEqual(await ann("/add/milk"), ["tea", "milk"]);
assert.deepEqual(await bob("/basket"), ["jam"]);
const baskets = (await store.all()).map((each) => each.basket);
assert.deepEqual(baskets.sort(), [["jam"], ["tea", "milk"]]);

await ann("/leave");
assert.deepEqual(await ann("/basket"), []);
assert.equal(await store.length(), 1);

await bob("/hurry");
await eventually(async () => (await store.length()) === 0);
assert.deepEqual(await bob("/basket"), []);
process.exit(0);
