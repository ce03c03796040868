// (func $countdown (export "countdown") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub ...)))))
const name = [9, ...Buffer.from("countdown")];
const body = [0, 3, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x0b];
const sized = (bytes) => [bytes.length, ...bytes];
const bytes = [
  ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
  ...[1, ...sized([1, 0x60, 1, 0x7f, 0])],
  ...[3, ...sized([1, 0])],
  ...[7, ...sized([1, ...name, 0, 0])],
  ...[10, ...sized([1, ...sized(body)])],
  ...[0, ...sized([4, ...Buffer.from("name"), 1, ...sized([1, 0, ...name])])],
];
const { exports: module_ } = new WebAssembly.Instance(
  new WebAssembly.Module(new Uint8Array(bytes)),
);

function drive() {
  const end = process.cpuUsage().user + 3e5;
  while (process.cpuUsage().user < end) module_.countdown(3e6);
}

drive();
console.log(`paused ${process.pid}`);
require("node:fs").readSync(0, Buffer.alloc(1));
