import { register } from 'node:module';
import type { Round } from './measure.js';

const [trial, json] = process.argv.slice(2);
const args = JSON.parse(json!) as unknown[];
if (args[0] === 'baseline') {
  args.shift();
  register('./baseline-hooks.js', import.meta.url);
}
const { default: setUp } = await import(`./trials/${trial}.js`);
const round: Round = await setUp(...args);

process.on(
  'message',
  (millis: number) => void round(millis).then((figures) => process.send!(figures)),
);
// The pools are left open: how fast they close is not being measured.
process.on('disconnect', () => process.exit());
process.send!('ready');
