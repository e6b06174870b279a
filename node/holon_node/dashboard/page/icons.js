import { h } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  overview: "M12 21v-9M12 15C7 15 4.5 12 4.5 8c4.5 0 7.5 2 7.5 7M12 12c0-5.5 3-8 8-8 0 5-2.5 8-8 8",
  inbox: "M4 13l2.5-8h11l2.5 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  network: `${ring(12, 6, 2.5)}${ring(5.5, 18, 2.5)}${ring(18.5, 18, 2.5)}M10.8 8.3l-4 7.4M13.2 8.3l4 7.4`,
  arrangement: "M4 6.5h8M9 12h11M6 17.5h9",
  charts: "M4 4v16h16M7.5 15l3.5-5 3 3 5-7",
  controls: `M4 8h8M16 8h4M4 16h3M11 16h9${ring(14, 8, 2)}${ring(9, 16, 2)}`,
  file: "M18.5 11l-7 7a4.2 4.2 0 0 1-6-6l7.5-7.5a2.8 2.8 0 0 1 4 4L9.5 16a1.4 1.4 0 0 1-2-2l6.5-6.5",
  more: `${ring(5, 12, 1)}${ring(12, 12, 1)}${ring(19, 12, 1)}`,
  history: `${ring(12, 12, 8.5)}M12 7.5V12l3 2`,
  surface: "M4 5h16v14H4zM4 9.5h16",
  fine: "M5.5 12.5l4.5 4.5 8.5-9.5",
  trouble: "M12 6v7.5M12 17.5v.2",
  stop: "M8.5 3.5h7l5 5v7l-5 5h-7l-5-5v-7zM8.5 12h7",
  back: "M14.5 6l-6 6 6 6",
  pause: "M9 6v12M15 6v12",
  play: "M8 5.5v13l10-6.5z",
  person: `${ring(12, 8.5, 3.5)}M5 20c.5-4 3.5-5.5 7-5.5s6.5 1.5 7 5.5`,
  whole: `${ring(12, 12, 9)}${ring(12, 8.3, 2)}${ring(8.6, 14.2, 2)}${ring(15.4, 14.2, 2)}`,
  software: `${ring(12, 12, 7.5)}${ring(12, 12, 2)}`,
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
