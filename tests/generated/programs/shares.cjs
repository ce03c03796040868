// Times its own functions, and prints what a profiler must not change.
const { execSync } = require("node:child_process");
const v8 = require("node:v8");

function heavy() {
  let x = 0;
  for (let i = 0; i < 3e5; i++) x = (x * 31 + i) % 1000003;
  return x;
}

class Cache {
  légère() {
    let x = 0;
    for (let i = 0; i < 1e5; i++) x = (x * 31 + i) % 1000003;
    return x;
  }
}

function spend(seconds, work) {
  const end = process.cpuUsage().user + seconds * 1e6;
  while (process.cpuUsage().user < end) work();
}

function allocate() {
  return Buffer.alloc(64 << 20);
}

function nap() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
}

function main() {
  const cache = new Cache();
  spend(0.45, heavy);
  spend(0.15, () => cache.légère());
  allocate();
  nap();
}

if (process.argv[2] === "wait") {
  console.log("ready");
  require("node:fs").readSync(0, Buffer.alloc(1));
}
main();
console.log(process.execArgv, process.env.NODE_OPTIONS, v8.cachedDataVersionTag());
console.log(execSync("echo $NODE_OPTIONS").toString());
if (process.argv[2] === "crash") process.kill(process.pid, "SIGSEGV");
if (process.argv[2] === "wait") require("node:fs").readSync(0, Buffer.alloc(1));
process.exitCode = 3;
