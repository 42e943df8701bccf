import {
  DEFAULT_SCALAR_STYLE_RULES,
  DUMP_SCHEMA,
  defineScalarTag,
  dump,
  NOT_RESOLVED,
  type PresenterOptions,
  SCALAR_STYLE,
  type ScalarStyleRule,
} from "js-yaml";
import { escapeControlCharacters, hasControlCharacter } from "../text/sanitize.ts";
import { resolvePlainScalar } from "./scalars.ts";

/** Quotes a string that YAML 1.1, YAML 1.2 or kubectl would read as another type. */
export const presenterOptions = {
  lineWidth: -1,
  quoteStyle: "double",
  schema: DUMP_SCHEMA.withTags(
    defineScalarTag("?", {
      implicit: true,
      resolve: (text) => (typeof resolvePlainScalar(text) === "string" ? NOT_RESOLVED : text),
      identify: () => false,
    }),
  ),
} satisfies PresenterOptions;

/** How `dump` writes the string that stands for an integer above 2^53: see `parseJson`. */
const LONG_INTEGER_SCALAR = /(?<![^\s])"\\0int64:(-?\d+)"$/gm;

/** Only a double-quoted scalar can contain an escape sequence. */
const quoteControlCharacters: ScalarStyleRule = (layout) => {
  if (hasControlCharacter(layout.node.value)) layout.style = SCALAR_STYLE.DOUBLE_QUOTED;
};

/** Every control character is escaped, including the bidirectional ones that YAML counts as printable. */
export function formatYaml(value: unknown, { sortKeys = false } = {}): string {
  const text = dump(value, {
    ...presenterOptions,
    scalarStyleRules: [...Object.values(DEFAULT_SCALAR_STYLE_RULES), quoteControlCharacters],
    sortKeys,
    noRefs: true,
    skipInvalid: true,
    maxOutputLength: Number.MAX_SAFE_INTEGER,
  });
  return escapeControlCharacters(text.replace(LONG_INTEGER_SCALAR, "$1"));
}
