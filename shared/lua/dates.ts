/** `os.date` and `os.time`, which are always in UTC. */

import { isRecord } from "../json/tree.ts";

const DAY_MS = 86_400_000;
/** The expansion of a format is allocated outside the script's memory limit. */
const MAX_FORMAT_LENGTH = 1000;
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const MONTHS = "January February March April May June July August September October November December".split(" ");

const padNumber = (value: number, length = 2): string => String(value).padStart(length, "0");

function getDateTable(date: Date) {
  const year = date.getUTCFullYear();
  return {
    year,
    month: date.getUTCMonth() + 1,
    day: date.getUTCDate(),
    hour: date.getUTCHours(),
    min: date.getUTCMinutes(),
    sec: date.getUTCSeconds(),
    wday: date.getUTCDay() + 1,
    yday: Math.floor((date.getTime() - Date.UTC(year, 0)) / DAY_MS) + 1,
    isdst: false,
  };
}

/** A table for the format `*t`, and otherwise the text. An unknown directive stays as it is. */
export function formatDate(format: string, epochSeconds: number): string | object {
  if (format.length > MAX_FORMAT_LENGTH) throw new Error(`the format may have at most ${MAX_FORMAT_LENGTH} characters`);
  const date = new Date(Math.trunc(epochSeconds) * 1000);
  if (Number.isNaN(date.getTime())) throw new Error("the time must be a number of seconds");
  const fields = getDateTable(date);
  const template = format.replace(/^!/, "");
  if (template.startsWith("*t")) return fields;
  const { year, month, day, hour, min, sec, wday, yday } = fields;
  const [weekdayName = "", monthName = ""] = [WEEKDAYS[wday - 1], MONTHS[month - 1]];
  const directives: Record<string, string> = {
    a: weekdayName.slice(0, 3),
    A: weekdayName,
    b: monthName.slice(0, 3),
    B: monthName,
    d: padNumber(day),
    H: padNumber(hour),
    I: padNumber(hour % 12 || 12),
    j: padNumber(yday, 3),
    m: padNumber(month),
    M: padNumber(min),
    p: hour < 12 ? "AM" : "PM",
    P: hour < 12 ? "am" : "pm",
    S: padNumber(sec),
    w: String(wday - 1),
    y: padNumber(year % 100),
    Y: padNumber(year, 4),
    z: "+0000",
    Z: "UTC",
    "%": "%",
  };
  const aliases: Record<string, string> = {
    c: "%d %b %y %H:%M %Z",
    F: "%Y-%m-%d",
    T: "%H:%M:%S",
    x: "%m/%d/%y",
    X: "%H:%M:%S",
  };
  const expandDirectives = (text: string, table: Record<string, string>): string =>
    text.replace(/%(.)/g, (directive, letter) => table[letter] ?? directive);
  return expandDirectives(expandDirectives(template, aliases), directives);
}

/** Returns seconds since the epoch. A field may be a string of digits, as `string.match` returns it. */
export function parseDateTable(fields: unknown): number {
  const { year, month, day, hour = 12, min = 0, sec = 0 } = isRecord(fields) ? fields : {};
  const epochMs = Date.UTC(Number(year), Number(month) - 1, ...[day, hour, min, sec].map(Number));
  if (Number.isNaN(epochMs)) throw new Error("the argument must be a table with the numbers year, month and day");
  return epochMs / 1000;
}
