// What a device of each model says of itself when it is paired, worked out from the converters' definitions.

const fs = require("node:fs");
const path = require("node:path");
const { Zcl } = require("zigbee-herdsman");
const converters = require("zigbee-herdsman-converters");

const FOLDER = path.join(path.dirname(require.resolve("zigbee-herdsman-converters")), "devices");
const SETTABLE = 2;

/** Every definition, by its model. Where two share a model, the second is `MODEL#2`. */
function definitions() {
  const found = new Map();
  for (const file of fs.readdirSync(FOLDER).sort()) {
    if (!file.endsWith(".js") || file === "index.js") continue;
    for (const definition of require(path.join(FOLDER, file)).definitions) {
      let model = definition.model;
      for (let count = 2; found.has(model); count++) model = `${definition.model}#${count}`;
      found.set(model, definition);
    }
  }
  return found;
}

function exposesOf(definition) {
  const { exposes } = definition;
  return typeof exposes === "function" ? exposes({ isDummyDevice: true }, {}) : exposes;
}

/** The properties that open and close something. */
function switchesOf(definition) {
  const exposes = exposesOf(definition);
  const switches = exposes.filter((each) => each.type === "switch").flatMap((each) => each.features);
  const binaries = exposes.filter((each) => /^(state|switch|valve(_\d+)?)$/.test(each.name ?? ""));
  return [...switches, ...binaries].filter((each) => each.type === "binary" && each.access & SETTABLE);
}

function isWaterValve(definition) {
  const { description } = definition;
  return (
    /[vw]alve|irrigation|sprinkler|watering|water timer/i.test(description) &&
    !/radiator|thermostat|\btrv\b|^(?!.*water).*\bgas\b/i.test(description) &&
    !exposesOf(definition).some((each) => each.type === "climate") &&
    switchesOf(definition).length > 0
  );
}

/** The device has the clusters that its definition listens to, on the endpoints that its definition names. */
function identityOf(definition) {
  const fingerprint = definition.fingerprint?.[0] ?? { modelID: definition.zigbeeModel[0] };
  const heard = definition.fromZigbee.map((each) => Zcl.Clusters[each.cluster]?.ID);
  const clusters = [...new Set([0, ...heard.filter((id) => id !== undefined)])];
  const unpaired = { ...fingerprint, meta: {}, endpoints: [], getEndpoint: () => undefined };
  const ids = new Set([1, ...Object.values(definition.endpoint?.(unpaired) ?? {})]);
  const endpoints = (fingerprint.endpoints ?? [...ids].map((ID) => ({ ID }))).map((each) => ({
    epId: each.ID,
    profId: each.profileID ?? 260,
    devId: each.deviceID ?? 0,
    inClusterList: each.inputClusters ?? clusters,
    outClusterList: each.outputClusters ?? [],
    clusters: {},
  }));
  const onBattery = exposesOf(definition).some((each) => each.name === "battery");
  return {
    type: fingerprint.type ?? (onBattery ? "EndDevice" : "Router"),
    modelId: fingerprint.modelID,
    manufName: fingerprint.manufacturerName ?? definition.vendor,
    manufId: fingerprint.manufacturerID ?? 0,
    powerSource: fingerprint.powerSource ?? (onBattery ? "Battery" : "Mains (single phase)"),
    appVersion: fingerprint.applicationVersion,
    hwVersion: fingerprint.hardwareVersion,
    stackVersion: fingerprint.stackVersion,
    zclVersion: fingerprint.zclVersion,
    dateCode: fingerprint.dateCode,
    swBuildId: fingerprint.softwareBuildID,
    epList: endpoints.map((each) => each.epId),
    endpoints: Object.fromEntries(endpoints.map((each) => [each.epId, each])),
    interviewState: "SUCCESSFUL",
    meta: { configured: definition.version },
  };
}

let all;

function definitionOf(model) {
  all ??= definitions();
  if (!all.has(model)) throw new Error(`the converters define no model ${model}`);
  return converters.prepareDefinition(all.get(model));
}

/** Each model that switches something, or each water valve. */
function list(kind) {
  all ??= definitions();
  return [...all.keys()].flatMap((model) => {
    const definition = definitionOf(model);
    const switches = switchesOf(definition);
    if (!(kind === "valves" ? isWaterValve(definition) : switches.length)) return [];
    const { vendor, description } = definition;
    return [{ model, vendor, description, fields: switches.map((each) => each.property) }];
  });
}

module.exports = { definitionOf, identityOf, list };
