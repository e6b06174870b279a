// Deliberate faults, with which a conformance tool can show that it notices a broken rule.

export const FAULTS = new Map([
  ["takes-bad-signature", "WIRE-GATE"],
  ["records-duplicate", "CHAN-FIT"],
  ["ignores-permission", "CONN-PERMIT"],
  ["reuses-ticket", "CONN-TICKET"],
  ["takes-expired", "AGE-EXPIRED"],
  ["accepts-any-offer", "TASK-AGREE"],
]);

const active = new Set();

export function breakRule(name) {
  if (!FAULTS.has(name))
    throw new Error(`no such fault: ${name}. There are: ${[...FAULTS.keys()].join(", ")}`);
  active.add(name);
}

export const broken = (name) => active.has(name);
