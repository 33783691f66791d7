// What the Node.js applications share: the server's socket, its restart, and waiting.

import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

// It only keeps a failure from hanging. A script that succeeds calls `process.exit`.
setTimeout(() => assert.fail("the script did not end in time"), 120_000);

export const socket = process.env.SERVER_SOCKET;

// Asks the test that runs this script to restart the server, and waits until it has.
export async function restartServer() {
  console.log("restart the server");
  const [answer] = await once(process.stdin, "data");
  assert.equal(String(answer), "restarted\n");
}

export async function eventually(isDone) {
  while (!(await isDone())) {
    await sleep(20);
  }
}
