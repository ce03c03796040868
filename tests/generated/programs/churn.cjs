// Compiles functions and drops them, so that their addresses are used again.
const vm = require("node:vm");

for (let round = 0; round < 60; round++) {
  const source = `(function outer${round}() {
    function inner${round}() { let x = 0; for (let i = 0; i < 1e6; i++) x = (x * 31 + i) % 1000003; }
    inner${round}();
  })`;
  vm.runInThisContext(source, { filename: `round${round}.js` })();
  globalThis.gc();
}
