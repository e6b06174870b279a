// The node's words for an event or a concern, as the Overview and the History show them.

import { withCode } from "../dom.js";
import { ago, moment } from "../words.js";

export const sinceWhen = (time) => `Since ${moment(time).replace("Today, ", "")} (${ago(time)}).`;

/** A backtick with no partner is part of what somebody wrote. */
export const worded = (text) => (text.split("`").length % 2 ? withCode(text) : text);
