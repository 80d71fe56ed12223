import type { Round } from './measure.js';

const [trial, args] = process.argv.slice(2);
const { default: setUp } = await import(`./trials/${trial}.js`);
const round: Round = await setUp(...JSON.parse(args!));

process.on(
  'message',
  (millis: number) => void round(millis).then((figures) => process.send!(figures)),
);
// The pools are left open: how fast they close is not being measured.
process.on('disconnect', () => process.exit());
process.send!('ready');
