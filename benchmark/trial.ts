const [trial, args] = process.argv.slice(2);
const { default: run } = await import(`./trials/${trial}.js`);
const figures: unknown = await run(...JSON.parse(args!));
// The pools are left open: how fast they close is not being measured.
process.stdout.write(JSON.stringify(figures), () => process.exit());
