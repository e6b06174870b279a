// Groups and tracks as lanes on a timeline, with runs as clips.

import { act } from "../actions.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { call, may, now, session, view } from "../node.js";
import { to } from "../route.js";
import { button, chips, data, empty, facts, heading, holonChips, pill } from "../widgets.js";
import { capital, clock, moment, plain, span } from "../words.js";
import { editConfiguration } from "./configuration.js";
import { showTranscript } from "./transcript.js";

const WINDOWS_S = [60, 300, 3600, 6 * 3600, 86400];
const HUES = [150, 240, 70, 310, 195, 30];
const KINDS = { wait_for: "waits", code: "code" };
const TONES = {
  completed: "good",
  done: "good",
  failed: "bad",
  interrupted: "bad",
  paused: "warn",
  limited: "warn",
  full: "warn",
  running: "water",
  busy: "water",
};
const AHEAD = 0.04; // of the width, to the right of now

export async function load({ as }) {
  const holons = session.me.holons.toSorted((a, b) => b.groups - a.groups);
  as ??= holons[0].id;
  return { ...(await view("arrangement", as)), as, holons };
}

async function showRun(as, run, clips) {
  const tracks = may("own")
    ? (await call("run.show", as, { id: run.id })).tracks
    : clips.map(({ track, state }) => ({ name: track, state }));
  const transcript = may("own") && (await call("run.transcript", as, { id: run.id }));
  const [start, end] = [Date.parse(run.started), run.ended ? Date.parse(run.ended) : now()];
  const share = (time) => (98 * ((time ? Date.parse(time) : end) - start)) / Math.max(1, end - start);
  const bar = ({ state, began, ended }) =>
    h("span.clip", {
      class: state,
      style: { left: `${share(began)}%`, width: `${share(ended) - share(began)}%` },
    });
  const strip = (name) => h(".strip", clips.filter((clip) => clip.track === name).map(bar));
  const track = ({ name, state, value, error, waiting_for }) =>
    h(
      "li.played",
      h("strong", plain(name)),
      strip(name),
      pill(state === "pending" && run.ended ? "Not run" : capital(state), TONES[state]),
      error && h("p.bad-text.said", error),
      waiting_for && h("p.soft", `Waits for ${waiting_for}`),
      value != null && h("details.soft", h("summary", "Its value"), data(value)),
    );
  ask({
    title: `A run of ${plain(run.group)}`,
    content: [
      facts([
        ["State", pill(capital(run.state), TONES[run.state])],
        ["Started", moment(run.started)],
        ["Took", run.ended && span((Date.parse(run.ended) - Date.parse(run.started)) / 1000)],
        ["Note", run.note],
      ]),
      h("ul.rows.of-run", tracks.map(track)),
      transcript?.steps?.length > 0 &&
        h(
          "p",
          button("Transcript…", () => showTranscript(as, run.id, transcript)),
        ),
      h(
        "p",
        h(
          "a",
          {
            href: to({ page: "history", as, event: run.event }),
            onclick: (_, link) => link.closest("dialog").close(),
          },
          "See what woke it, and what came of it",
        ),
      ),
    ],
  });
}

function groupLanes(as, { group, wakes, tracks }, place, played, at) {
  const extent = (began, ended) => {
    const [left, right] = [Math.max(0, at(Date.parse(began))), at(ended ? Date.parse(ended) : now())];
    return right >= 0 && { left: `${left}%`, width: `${right - left}%` };
  };
  const runClip = ({ run, clips }) => {
    const style = extent(run.started, run.ended);
    const label = `Run of ${run.group} at ${clock(run.started, true)}: ${run.state}`;
    return (
      style &&
      h("button.clip.whole", {
        "data-key": run.id,
        class: run.state,
        style,
        title: label,
        "aria-label": label,
        onclick: (_, clip) => act(clip, () => showRun(as, run, clips)),
      })
    );
  };
  const trackClips =
    (name) =>
    ({ run, clips }) =>
      clips
        .filter((clip) => clip.track === name)
        .map(({ state, began, ended }) => {
          const style = extent(began, ended);
          return (
            style &&
            h("span.clip", {
              class: state,
              style,
              title: `${name}: ${state}`,
              onclick: (_, clip) => act(clip, () => showRun(as, run, clips)),
            })
          );
        });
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
          ".grow",
          { title: `Woken by ${wakes.join(", ")}` },
          h("h2", capital(plain(group.name))),
          h("small.one-line", notes.join(" · ")),
        ),
        may("operate") && toggle,
      ),
      h(".strip", played.map(runClip)),
    ),
    tracks.map(({ name, kind }) =>
      h(
        ".lane",
        h(".lane-head", h("span.grow.one-line", plain(name)), h("small.kind", KINDS[kind] ?? kind)),
        h(".strip", played.map(trackClips(name))),
      ),
    ),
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
    at(time) > 7 &&
    at(time) < 86 &&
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
  const { as, holons, groups, runs } = loaded;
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
      may("own") && button("Edit configuration…", () => editConfiguration(as)),
    ),
    h(".spread", holonChips("arrangement", holons, as), groups.length > 0 && chips("Period", windows)),
    groups.length
      ? [
          timeline(loaded, windowS),
          h("p.legend.of-clips", key("done", "Worked"), key("waited", "Waited"), key("failed", "Failed")),
        ]
      : h(
          ".card",
          empty(
            "This holon has no groups",
            "A group is a workflow that events wake. Add a `[groups.NAME]` table to its configuration.",
          ),
        ),
  ];
}
