// BullMQ's worker runs prioritised, delayed, retried and repeated jobs, and flows.

import assert from "node:assert/strict";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { eventually, restartServer, socket } from "./support.mjs";

const options = { connection: { path: socket, retryStrategy: () => 20 } };
const order = [];

const processors = {
  record: (job) => order.push(job.data),
  echo: async (job) => {
    await job.updateProgress(50);
    await job.log("halfway");
    return job.data;
  },
  failTwice: (job) => {
    assert(job.attemptsMade >= 2, "not yet");
    return job.attemptsMade;
  },
  fail: () => assert.fail("out of tea"),
  total: async (job) => Object.values(await job.getChildrenValues()).reduce((a, b) => a + b),
};

// Each of BullMQ's objects reports a lost connection, and connects again by itself.
function logErrors(emitter) {
  return emitter.on("error", (error) => console.error(error.message));
}

async function queueWithoutWorker(queue) {
  await queue.add("record", "low", { priority: 9 });
  await queue.add("record", "high", { priority: 1 });
  await queue.addBulk(["first", "second"].map((data) => ({ name: "record", data })));
  await queue.add("record", "front", { lifo: true });
  await queue.add("record", "once", { deduplication: { id: "same" } });
  await queue.add("record", "twice", { deduplication: { id: "same" } });
  await (await queue.add("record", "removed")).remove();
}

async function checkOutcomes(queue, events) {
  const progress = [];
  events.on("progress", ({ data }) => progress.push(data));
  const data = { text: "Zoë", numbers: [1.5, -2, 2 ** 40], nothing: null };
  const delayed = await queue.add("echo", data, { delay: 200 });
  assert.deepEqual(await delayed.waitUntilFinished(events), data);
  assert((await queue.getJob(delayed.id)).processedOn >= delayed.timestamp + 200);
  assert.deepEqual((await queue.getJobLogs(delayed.id)).logs, ["halfway"]);
  await eventually(() => progress.includes(50));

  const backoff = { type: "exponential", delay: 20 };
  const retried = await queue.add("failTwice", {}, { attempts: 3, backoff });
  assert.equal(await retried.waitUntilFinished(events), 2);

  const failed = await queue.add("fail", {});
  await assert.rejects(failed.waitUntilFinished(events), /out of tea/);
}

async function checkFlow(events) {
  const leaf = (data) => ({ name: "echo", queueName: "work", data });
  const total = (...children) => ({ name: "total", queueName: "work", children });
  const flows = new FlowProducer(options);
  const { job } = await flows.add(total(leaf(1), total(leaf(10), leaf(100))));
  assert.equal(await job.waitUntilFinished(events), 111);
  await flows.close();
}

const queue = logErrors(new Queue("work", options));
await queueWithoutWorker(queue);
const later = await queue.add("echo", "later", { delay: 3_600_000 });

await restartServer();

const events = logErrors(new QueueEvents("work", { ...options, lastEventId: "0" }));
const worker = logErrors(new Worker("work", (job) => processors[job.name](job), options));
await eventually(() => order.length === 6);
assert.deepEqual(order, ["front", "first", "second", "once", "high", "low"]);
assert.equal((await queue.getWorkers()).length, 1);
await checkOutcomes(queue, events);
await checkFlow(events);

// This time the worker and the listener for events are waiting on the server.
await restartServer();

await later.promote();
assert.equal(await later.waitUntilFinished(events), "later");
await queue.upsertJobScheduler("tick", { every: 50, limit: 3 }, { name: "record", data: "tick" });
await eventually(() => order.filter((data) => data === "tick").length === 3);
await worker.close();

const counts = await queue.getJobCounts("completed", "failed", "delayed", "wait", "active");
assert.deepEqual(counts, { completed: 17, failed: 1, delayed: 0, wait: 0, active: 0 });
assert.equal((await queue.clean(0, 100, "failed")).length, 1);
await queue.obliterate();
assert.equal(await queue.getJobCountByTypes("completed"), 0);
process.exit(0);
