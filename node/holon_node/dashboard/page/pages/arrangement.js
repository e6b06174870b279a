// Groups and tracks as lanes on a timeline, with runs as clips.

import { act } from "../actions.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { busiestHolon, call, may, now, session, view } from "../node.js";
import { button, chips, empty, heading, holonChips, section } from "../widgets.js";
import { capital, clock, plain, span } from "../words.js";
import { editConfiguration } from "./configuration.js";
import { editGroup } from "./group.js";
import { chooseRun, runRow, showRun } from "./run.js";

const WINDOWS_S = [60, 300, 3600, 6 * 3600, 86400];
const HUES = [150, 240, 70, 310, 195, 30];
const KINDS = { wait_for: "waits", code: "code" };
const TARGET_PX = 45;
const AHEAD = 0.04; // of the width, to the right of now

export async function load({ as }) {
  const { holons } = session.me;
  as ??= busiestHolon();
  return { ...(await view("arrangement", as)), as, holons };
}

/**
 * A clip may be narrower than a finger. So each run gets a target around its clip, and runs that are too
 * close together share one. `least` and the results are percentages of the strip.
 */
function targetsOf(spans, least) {
  const targets = [];
  for (const { left, right, played } of spans) {
    const from = Math.min(100 - least, Math.max(0, Math.min(left, (left + right - least) / 2)));
    const last = targets.at(-1);
    if (last && from < last.left + least) {
      last.runs.push(played);
      last.right = Math.max(last.right, right);
      continue;
    }
    if (last) last.right = Math.min(last.right, from);
    targets.push({ left: from, right: Math.max(right, from + least), runs: [played] });
  }
  return targets;
}

function groupLanes(as, { group, wakes, tracks }, place, played, at) {
  const extent = (began, ended) => ({
    left: Math.max(0, at(Date.parse(began))),
    right: at(ended ? Date.parse(ended) : now()),
  });
  const placed = ({ left, right }) => ({ left: `${left}%`, width: `${right - left}%` });
  const spans = played
    .map((each) => ({ ...extent(each.run.started, each.run.ended), played: each }))
    .filter(({ right }) => right >= 0);
  const runClip = (each) => h("span.clip.whole", { class: each.played.run.state, style: placed(each) });
  const trackClips = (name) =>
    spans
      .flatMap((each) => each.played.clips)
      .filter((clip) => clip.track === name)
      .map(({ state, began, ended }) => ({ state, ...extent(began, ended) }))
      .map((each) => each.right >= 0 && h("span.clip", { class: each.state, style: placed(each) }));
  const target = ({ runs, ...where }) => {
    const [{ run }] = runs;
    const label =
      runs.length > 1
        ? `${runs.length} runs of ${group.name} from ${clock(run.started, true)}`
        : `Run of ${group.name} at ${clock(run.started, true)}: ${run.state}`;
    return h("button.target", {
      "data-key": run.id,
      type: "button",
      style: placed(where),
      title: label,
      "aria-label": label,
      onclick: (_, element) =>
        act(element, () => (runs.length > 1 ? chooseRun(as, runs) : showRun(as, runs[0]))),
    });
  };
  const isPaused = group.state === "paused";
  const toggle = button(
    [icon(isPaused ? "play" : "pause"), h("span.unseen", `${isPaused ? "Resume" : "Pause"} ${group.name}`)],
    () => call(isPaused ? "group.resume" : "group.pause", as, { name: group.name }),
    "round",
  );
  const notes = [
    capital(group.state),
    group.backlog > 0 && `${group.backlog} waiting`,
    group.next_time && `next ${clock(group.next_time)}`,
  ].filter(Boolean);
  const name = [
    may("own") && h("span.unseen", "Change "),
    h("span.one-line", capital(plain(group.name))),
    h("small.one-line", notes.join(" · ")),
  ];
  const stripPx = document.querySelector(".ruler .strip")?.clientWidth || innerWidth / 3;
  return h(
    "section.lanes",
    {
      "data-key": group.name,
      "aria-label": group.name,
      class: isPaused && "paused",
      style: { "--hue": HUES[place % HUES.length] },
    },
    h(
      ".lane.of-group",
      h(
        ".lane-head",
        h(
          "h2.grow",
          { title: `Woken by ${wakes.join(", ")}` },
          may("own")
            ? button(name, () => editGroup(as, group.name), "group-name")
            : h("span.group-name", name),
        ),
        may("operate") && toggle,
      ),
      h(".strip", spans.map(runClip)),
    ),
    tracks.map(({ name, kind }) =>
      h(
        ".lane",
        h(".lane-head", h("span.grow.one-line", plain(name)), h("small.kind", KINDS[kind] ?? kind)),
        h(".strip", trackClips(name)),
      ),
    ),
    h(".targets", targetsOf(spans, (100 * TARGET_PX) / stripPx).map(target)),
  );
}

/** The shortest period that holds the last few runs. */
function fitting(runs) {
  const ageS = runs.length ? (now() - Date.parse(runs.slice(-4)[0].run.started)) / 1000 : 3600;
  return WINDOWS_S.find((each) => each >= ageS) ?? WINDOWS_S.at(-1);
}

function timeline({ as, groups, runs, is_cut }, windowS) {
  const end = now();
  const at = (time) => 100 * (1 - AHEAD) * (1 - (end - time) / (1000 * windowS));
  const stepMs = (1000 * windowS) / { 60: 4, 300: 5, 3600: 4, 21600: 6, 86400: 4 }[windowS];
  const zoneMs = 60_000 * new Date(end).getTimezoneOffset();
  const ticks = Array.from(
    { length: 7 },
    (_, back) => end - ((end - zoneMs) % stepMs) - back * stepMs,
  ).filter((time) => at(time) > 0);
  const left = (time) => ({ left: `${at(time)}%` });
  const label = (time) =>
    at(time) > (innerWidth > 720 ? 7 : 18) &&
    at(time) < (innerWidth > 720 ? 86 : 62) &&
    h(
      "small",
      { style: left(time), class: Math.floor(time / stepMs) % 2 && "minor" },
      clock(time, windowS <= 60),
    );
  return h(
    ".card.timeline",
    h(
      ".lane.ruler",
      { "aria-hidden": "true" },
      h(".lane-head"),
      h(".strip", ticks.map(label), h("small.now", { style: left(end) }, "now")),
    ),
    groups
      .toSorted((a, b) => b.tracks.length - a.tracks.length)
      .map((each, place) =>
        groupLanes(
          as,
          each,
          place,
          runs.filter(({ run }) => run.group === each.group.name),
          at,
        ),
      ),
    h(
      ".rules",
      { "aria-hidden": "true" },
      ticks.map((time) => h("span", { style: left(time) })),
      h("span.playhead", { style: left(end) }),
    ),
    is_cut &&
      at(Date.parse(runs[0].run.started)) > 0 &&
      h("p.legend", `Only the latest ${runs.length} runs are drawn.`),
  );
}

export function render(loaded, where) {
  const { as, holons, groups, runs, troubled } = loaded;
  const troubledRow = (run) => runRow(as, runs.find((each) => each.run.id === run.id) ?? { run, clips: [] });
  const windowS = WINDOWS_S.find((each) => each === Number(where.over)) ?? fitting(runs);
  const windows = WINDOWS_S.map((each) => ({
    text: span(each),
    where: { ...where, as, over: each },
    isChosen: each === windowS,
  }));
  const key = (state, words) => h("span", h("span.clip", { class: state }), words);
  return [
    heading(
      "Arrangement",
      "Each group's runs, track by track, as they happen.",
      may("own") && [
        button("Add group…", () => editGroup(as)),
        button("Edit configuration…", () => editConfiguration(as)),
      ],
    ),
    h(".spread", holonChips("arrangement", holons, as), groups.length > 0 && chips("Period", windows)),
    troubled.length > 0 && section("Runs that went wrong", h("ul.card.rows", troubled.map(troubledRow))),
    groups.length
      ? [
          timeline(loaded, windowS),
          h("p.legend.of-clips", key("done", "Worked"), key("waited", "Waited"), key("failed", "Failed")),
        ]
      : h(
          ".card",
          empty(
            "This holon has no groups",
            `A group is a workflow that events wake. ` +
              `${may("own") ? "Add one above." : "The node's owner can add one."}`,
          ),
        ),
  ];
}
