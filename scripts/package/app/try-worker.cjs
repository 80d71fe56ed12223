// Prints what a pooled thread makes of 21. The thread loads this same file.
const { isMainThread } = require('node:worker_threads');
const { GenericObjectPool } = require('nestjs-pool/core');
const { workerFactory } = require('nestjs-pool/worker');

exports.double = (value) => 2 * value;

async function main() {
  const pool = new GenericObjectPool(workerFactory(__filename));
  console.log(await pool.use((worker) => worker.double(21)));
  await pool.close();
}

if (isMainThread) void main();
