// Runs one holon on one node, until stdin ends.
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { runCommand } from "./commands.js";
import { breakRule, FAULTS } from "./faults.js";
import { Holon } from "./holon/holon.js";
import { print } from "./json.js";
import { Network } from "./net/network.js";

const OPTIONS = {
  name: { type: "string", default: "peer" },
  port: { type: "string", default: "0" },
  bundles: { type: "string", default: "both" },
  break: { type: "string", multiple: true, default: [] },
};

const BUNDLES = new Map([
  ["both", { sends: true, takes: true }],
  ["send", { sends: true, takes: false }],
  ["take", { sends: false, takes: true }],
  ["none", { sends: false, takes: false }],
]);

const report = (event, details) => print({ event, ...details });

async function start() {
  const { values: options } = parseArgs({ options: OPTIONS });
  options.break.forEach(breakRule);
  const bundles = BUNDLES.get(options.bundles);
  if (!bundles) throw new Error(`--bundles is one of: ${[...BUNDLES.keys()].join(", ")}`);
  const network = await Network.start(options.port, bundles, report);
  const holon = new Holon(network, options.name, report);
  network.holon = holon;
  const breaks = options.break.map((name) => FAULTS.get(name));
  report("ready", { holon: holon.id, node: network.id, addresses: network.addresses, breaks });
  return holon;
}

function answer(holon, line) {
  let id = null;
  try {
    const command = JSON.parse(line);
    id = command.id ?? null;
    print({ id, ok: runCommand(holon, command) });
  } catch (error) {
    print({ id, error: error.message, rule: error.rule });
  }
}

const holon = await start().catch((error) => {
  console.error(error.message);
  process.exit(2);
});
for await (const line of createInterface({ input: process.stdin })) {
  if (line.trim()) answer(holon, line);
}
process.stdout.write("", () => process.exit(0));
