// JSON.parse rounds integers above 2^53, which an int64 field may contain. They are kept as tagged strings instead.
// A reviver could read their source text, but it recurses, and costs several times as much for a whole page.
const TAG = "\\u0000int64:";
const PARSED_TAG: string = JSON.parse(`"${TAG}"`);
/** Follows the tag in a string that began with the tag by itself, so that it never becomes a number. */
const ESCAPE = "s";
/** Unrolled, since V8 then scans the text several times faster than for `\d{16}`. */
const SIXTEEN_DIGITS = new RegExp("\\d".repeat(16));
const MAYBE_LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;
const INTEGER = /^-?[1-9]\d*$/;
const [QUOTE, BACKSLASH, COMMA, OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE] = Buffer.from('"\\,[]{}');

/** The index after the string that opens at `start`, or the text's length if it is unterminated. */
function findStringEnd(text: string, start: number): number {
  for (let quoteIndex = text.indexOf('"', start + 1); quoteIndex >= 0; quoteIndex = text.indexOf('"', quoteIndex + 1)) {
    let backslashCount = 0;
    while (text.charCodeAt(quoteIndex - 1 - backslashCount) === BACKSLASH) backslashCount++;
    if (backslashCount % 2 === 0) return quoteIndex + 1;
  }
  return text.length;
}

/** Replaces each string and number that is not a key, unless `getReplacement` returns undefined. */
function replaceValues(text: string, getReplacement: (token: string) => string | undefined): string {
  const tokenStart = /"|-?\d[\d.eE+-]*/g;
  const keySuffix = /\s*:/y;
  let [result, copiedLength] = ["", 0];
  for (let match = tokenStart.exec(text); match; match = tokenStart.exec(text)) {
    if (match[0] === '"') tokenStart.lastIndex = findStringEnd(text, match.index);
    const end = tokenStart.lastIndex;
    const replacement = getReplacement(text.slice(match.index, end));
    keySuffix.lastIndex = end;
    if (replacement === undefined || keySuffix.test(text)) continue;
    result += text.slice(copiedLength, match.index) + replacement;
    copiedLength = end;
  }
  return result + text.slice(copiedLength);
}

function addTag(token: string): string | undefined {
  if (token.startsWith(TAG, 1)) return `"${TAG}${ESCAPE}${token.slice(1 + TAG.length)}`;
  return INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${TAG}${token}"` : undefined;
}

function removeTag(token: string): string | undefined {
  if (!token.startsWith(TAG, 1)) return undefined;
  const content = token.slice(1 + TAG.length, -1);
  if (content.startsWith(ESCAPE)) return `"${TAG}${content.slice(ESCAPE.length)}"`;
  return INTEGER.test(content) ? content : undefined;
}

export function parseJson<T>(text: string): T {
  const needsTags = (SIXTEEN_DIGITS.test(text) && MAYBE_LONG_INTEGER.test(text)) || text.includes(TAG);
  return JSON.parse(needsTags ? replaceValues(text, addTag) : text);
}

export function stringifyJson(value: unknown): string {
  const text = JSON.stringify(value);
  return text.includes(TAG) ? replaceValues(text, removeTag) : text;
}

/** The size of a JSON text's tree, without parsing it. `valueCount` counts an empty object or array twice. */
export function measureJson(text: string): { valueCount: number; maxDepth: number } {
  let [valueCount, depth, maxDepth] = [1, 0, 0];
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code === QUOTE) index = findStringEnd(text, index) - 1;
    else if (code === COMMA) valueCount++;
    else if (code === CLOSE_BRACE || code === CLOSE_BRACKET) depth--;
    else if (code === OPEN_BRACE || code === OPEN_BRACKET) {
      valueCount++;
      if (++depth > maxDepth) maxDepth = depth;
    }
  }
  return { valueCount, maxDepth };
}

/** The nearest double, if `text` is how `parseJson` represents an integer above 2^53. */
export function roundLongInteger(text: string): number | undefined {
  if (!text.startsWith(PARSED_TAG)) return undefined;
  const content = text.slice(PARSED_TAG.length);
  return INTEGER.test(content) ? Number(content) : undefined;
}
