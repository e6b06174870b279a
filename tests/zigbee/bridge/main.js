// Runs the real Zigbee2MQTT with simulated devices, and takes orders on standard input. See README.md.

const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const readline = require("node:readline");
const { parseArgs } = require("node:util");

const data = fs.mkdtempSync(path.join(os.tmpdir(), "zigbee-"));
process.env.ZIGBEE2MQTT_DATA = data; // read when Zigbee2MQTT is loaded
process.on("exit", () => fs.rmSync(data, { recursive: true, force: true }));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit());

const { Adapter } = require("zigbee-herdsman/dist/adapter");
const { Controller } = require("zigbee2mqtt/dist/controller");
const catalogue = require("./catalogue.js");
const { Device } = require("./device.js");
const { COORDINATOR, Radio } = require("./radio.js");

const TRAITS = ["timer", "reports", "step_ms"];
const LOSSES = ["on", "off", "move", "read", "commands", "reports"];

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    port: { type: "string", default: "1883" },
    username: { type: "string" },
    password: { type: "string" },
    settings: { type: "string", default: "{}" },
    list: { type: "string" },
  },
});
const radio = new Radio();
const devices = new Map();
let controller;

function valueOf(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Writes the files of a network that has these devices paired. Each is `NAME=MODEL,KEY=VALUE,...`. */
function pair(wanted) {
  const coordinator = { epId: 1, profId: 260, devId: 5, inClusterList: [], outClusterList: [], clusters: {} };
  const rows = [
    { id: 1, type: "Coordinator", ieeeAddr: COORDINATOR, nwkAddr: 0, endpoints: { 1: coordinator } },
  ];
  const options = {};
  for (const each of wanted) {
    const [[name, model], ...pairs] = each.split(/,(?=\w+=)/).map((part) => part.split("="));
    const given = pairs.map(([key, text]) => [key, valueOf(text)]);
    const address = rows.length;
    const ieeeAddr = `0xa4c138${address.toString(16).padStart(10, "0")}`;
    const definition = catalogue.definitionOf(model);
    const device = new Device(
      definition,
      Object.fromEntries(given.filter(([key]) => TRAITS.includes(key))),
      (endpoint, frame) => radio.carry(address, endpoint, frame),
      (text) => console.error(`${new Date().toTimeString().slice(0, 8)} ${name}: ${text}`),
    );
    devices.set(name, device);
    radio.devices.set(address, device);
    const identity = catalogue.identityOf(definition);
    rows.push({ id: address + 1, ieeeAddr, nwkAddr: address, lastSeen: Date.now(), ...identity });
    options[ieeeAddr] = {
      friendly_name: name,
      ...Object.fromEntries(given.filter(([key]) => !TRAITS.includes(key))),
    };
  }
  const settings = JSON.parse(flags.settings);
  const configuration = {
    version: require("zigbee2mqtt/dist/util/settings").CURRENT_VERSION,
    ...settings,
    mqtt: {
      server: `mqtt://127.0.0.1:${flags.port}`,
      user: flags.username,
      password: flags.password,
      ...settings.mqtt,
    },
    advanced: { log_output: [], ...settings.advanced },
    devices: options,
  };
  fs.writeFileSync(path.join(data, "database.db"), rows.map((row) => JSON.stringify(row)).join("\n"));
  fs.writeFileSync(path.join(data, "configuration.yaml"), JSON.stringify(configuration));
}

async function start() {
  controller = new Controller(restart, async (code, restarts) => {
    if (restarts) return;
    if (code)
      console.error(`Zigbee2MQTT stopped. Does a broker listen on port ${flags.port}, and take this login?`);
    process.exit(code);
  });
  await controller.start();
}

async function restart() {
  await controller.stop(true);
  await start();
}

const ORDERS = {
  show() {},
  lose(device, kind, count = 1) {
    if (!LOSSES.includes(kind)) throw new Error(`say what is lost: ${LOSSES.join(", ")}`);
    device.losses[kind] = count === "all" ? Infinity : count;
  },
  drain: (device) => (device.isDead = true),
  jam: (device) => (device.isJammed = true),
  delay: (device, ms) => (device.delayMs = ms),
  mend: (device) => device.mend(),
  press: (device, state) => device.press(state === "on"),
  report(device, name, value, everyMs) {
    device.report(name, value);
    if (everyMs) device.repeaters.push(setInterval(() => device.report(name, value), everyMs));
  },
};

async function obey(line) {
  const [order, name, ...words] = line.trim().split(/\s+/);
  if (order === "restart") return restart().then(() => ({}));
  if (order === "describe") return controller.mqtt.retainedMessages["zigbee2mqtt/bridge/devices"];
  if (!Object.hasOwn(ORDERS, order))
    throw new Error(`the orders are restart, describe, ${Object.keys(ORDERS).join(", ")}`);
  if (!devices.has(name)) throw new Error(`the devices are ${[...devices.keys()].join(", ")}`);
  ORDERS[order](devices.get(name), ...words.map(valueOf));
  return devices.get(name).truth;
}

async function main() {
  if (flags.list) return process.stdout.write(`${JSON.stringify(catalogue.list(flags.list))}\n`);
  Adapter.create = async () => radio;
  pair(positionals.length ? positionals : ["soil=TS0601_soil", "valve=ZPV-01"]);
  await start();
  if (!positionals.length) ORDERS.report(devices.get("soil"), "soil_moisture", 45, 5000);
  console.log(JSON.stringify({ ready: devices.size }));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await obey(line).catch((error) => ({ error: error.message }))));
  }
  await controller.stop();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
