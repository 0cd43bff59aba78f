// JIT code, the thread pool, workers and child processes, on the protocol of hazard.h.

const assert = require("assert");
const { execFileSync } = require("child_process");
const { createHash } = require("crypto");
const { once } = require("events");
const { promisify } = require("util");
const { Worker } = require("worker_threads");
const zlib = require("zlib");

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

async function oneRound() {
  const records = Array.from({ length: 20000 }, (_, id) => ({ id, name: "x".repeat(id % 50) }));
  const packed = await promisify(zlib.gzip)(JSON.stringify(records));
  const digest = createHash("sha256").update(zlib.gunzipSync(packed)).digest("hex");
  const source = `require("worker_threads").parentPort.postMessage((${fibonacci})(24))`;
  const [answer] = await once(new Worker(source, { eval: true }), "message");
  return [digest, answer, fibonacci(28), execFileSync("cat", { input: "hello" })].join(" ");
}

async function main() {
  let running = true;
  process.stdin.on("end", () => (running = false));
  console.log("ready");
  await once(process.stdin, "data");
  const first = await oneRound();
  while (running) assert.strictEqual(await oneRound(), first);
  console.log(first);
  console.log("done");
}

main();
