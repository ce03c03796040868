// Compiled code, a worker, the thread pool, a child and a signal.
const { spawnSync } = require("node:child_process");
const { pbkdf2 } = require("node:crypto");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");

const fibonacci = (n) => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));

async function main() {
  const fromWorker = once(new Worker(__filename), "message");
  const key = promisify(pbkdf2)("secret", "salt", 300000, 8, "sha512");
  console.log(fibonacci(35), await fromWorker, (await key).toString("hex"));
  console.log(spawnSync("sh", ["-c", "exit 3"]).status);

  const alive = setInterval(() => {}, 1000);
  process.once("SIGUSR2", () => {
    console.log("signalled");
    clearInterval(alive);
  });
  process.kill(process.pid, "SIGUSR2");
}

if (isMainThread) main();
else parentPort.postMessage(fibonacci(34));
