import { globSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

/** Add a verb here if none of these fits. */
const VERBS = `
  acquire add admit advance aggregate announce append apply apportion archive assemble assert assign attach bind build
  bundle can canonicalize catch check classify collect combine compare complete compute configure confirm connect
  convert copy count create define delete deploy describe detach discover distribute divide download drain drop edit
  enqueue ensure escape estimate evaluate evict exchange execute explain filter finalize find finish flush follow format
  freeze generate get grant has ignore includes increment index infer inherit inject install intern invalidate is issue
  join label launch list load map matches measure merge migrate observe omit open orphan override package parse
  partition pick plan poll predict prefix prepare preserve print probe process rank read receive reconcile record redact
  redraw reflect remove render report request requeue reserve resolve restart restore resume retain retry revoke rewrite round
  route run salvage sanitize save scale scan select send serialize serve set should show simulate spawn splice split
  stamp start stop stringify sum summarize supersede suspend sync taint track trigger trim undo unjoin update use
  validate wait watch write
`
  .trim()
  .split(/\s+/);

/** The manual shows these, so their names stay. */
const DOCUMENTED_NAMES = ["decide", "visit", "whyLeftAlone", "needsScheduling"];

const EXPORTED_FUNCTION =
  /^export (?:(?:async )?function\*? (\w+)|const (\w+)(?:: [^=\n]+)? = (?:async )?(?:<[^\n]*>)?\()/gm;

const isVerbAndNoun = (name) => VERBS.includes(/^([a-z]+)[A-Z]/.exec(name)?.[1]);

test.each([
  ["getStatus", true],
  ["isReady", true],
  ["get", false],
  ["statusOf", false],
  ["withFinalizer", false],
])("isVerbAndNoun(%s) is %s", (name, expected) => expect(isVerbAndNoun(name)).toBe(expected));

test("every exported function is a verb and a noun, or a predicate", () => {
  const names = globSync("{shared,functions,infra,test}/**/*.ts").flatMap((file) =>
    [...readFileSync(file, "utf8").matchAll(EXPORTED_FUNCTION)].map((match) => match[1] ?? match[2]),
  );
  expect(names).toEqual(expect.arrayContaining(DOCUMENTED_NAMES));
  expect(names.filter((name) => !isVerbAndNoun(name) && !DOCUMENTED_NAMES.includes(name))).toEqual([]);
});
