/**
 * Karmada's Lua has `goto`, and Lua 5.1 does not. So the code between a `goto` and its label becomes a loop that runs
 * once, and the `goto` becomes a `break`. A jump out of several loops stores its number in a variable, which is tested
 * after each of them. No line number changes.
 */

import { ScriptError } from "./script-error.ts";

/** Comments and strings, which are matched only to skip them, then labels, jumps and other words. */
const TOKEN =
  /(?:--)?\[(?<level>=*)\[.*?\]\k<level>\]|--[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|::\s*(?<label>\w+)\s*::|goto\s+(?<target>[A-Za-z_]\w*)|\w+/gs;

interface Block {
  keyword: string;
  parent?: Block;
  /** The offset of the statement in `parent` that contains this block. */
  statementStart: number;
  /** The offset of the closing keyword. */
  closeStart: number;
  labels: Map<string, Span>;
}

interface Span {
  start: number;
  end: number;
}

/** Code that `break` leaves: a loop of the script, or one that the rewrite adds. */
interface Loop extends Span {
  type: "loop" | "repeat" | "forward" | "backward";
  block: Block;
  /** Statements to run after it. */
  checks: string[];
}

interface Jump extends Span {
  block: Block;
  /** Undefined for `break`. */
  label?: string;
}

const ADDED_CODE = {
  forward: [" repeat ", " until true "],
  backward: [" repeat local __isDone repeat do do end ", " end __isDone = true until true until __isDone or __jump "],
};

function scanSource(source: string): { jumps: Jump[]; loops: Map<Block, Loop>; labels: Span[] } {
  const createBlock = (keyword: string, statementStart: number, parent?: Block): Block => {
    return { keyword, parent, statementStart, closeStart: source.length, labels: new Map() };
  };
  const [jumps, loops, labels] = [[] as Jump[], new Map<Block, Loop>(), [] as Span[]];
  let block = createBlock("function", 0);
  for (const { 0: word, index: start, groups: { label, target } = {} } of source.matchAll(TOKEN)) {
    const span = { start, end: start + word.length };
    if (label) {
      block.labels.set(label, span);
      labels.push(span);
    } else if (target || word === "break") jumps.push({ ...span, block, label: target });
    else if (word === "do" && (block.keyword === "for" || block.keyword === "while")) block.keyword = "loop";
    else if (/^(?:do|for|function|if|repeat|while)$/.test(word)) block = createBlock(word, start, block);
    else if (/^(?:else|elseif|end|until)$/.test(word) && block.parent) {
      const { keyword, statementStart, parent } = block;
      block.closeStart = start;
      if (keyword === "loop" || keyword === "repeat") {
        loops.set(block, { type: keyword, start: statementStart, end: span.end, block, checks: [] });
      }
      block = word.startsWith("else") ? createBlock("if", statementStart, parent) : parent;
    }
  }
  return { jumps, loops, labels };
}

function createSyntaxError(source: string, { start }: Span, message: string): ScriptError {
  return new ScriptError("Invalid", `script:${source.slice(0, start).split("\n").length}: ${message}`);
}

/** Whether `second` starts inside `first` and ends after it. */
function overlapsStart(first: Span, second: Span): boolean {
  return first.start < second.start && second.start < first.end && first.end < second.end;
}

/** The blocks around `jump` within its function, innermost first. */
function listEnclosingBlocks({ block }: Jump): Block[] {
  const blocks = [block];
  for (let inner = block; inner.keyword !== "function" && inner.parent; inner = inner.parent) blocks.push(inner.parent);
  return blocks;
}

/** The loop that each jump leaves last. It creates one for each label and direction. */
function resolveTargets(source: string, jumps: Jump[], loops: Map<Block, Loop>): Map<Jump, Loop> {
  const targets = new Map<Jump, Loop>();
  const addedLoops = new Map<string, Loop>();
  for (const jump of jumps) {
    const blocks = listEnclosingBlocks(jump);
    const { label: name } = jump;
    const blockIndex = blocks.findIndex((block) => (name ? block.labels.has(name) : loops.has(block)));
    const block = blocks[blockIndex];
    if (!block)
      throw createSyntaxError(source, jump, name ? `no visible label '${name}' for goto` : "no loop to break");
    const label = name && block.labels.get(name);
    if (!label) {
      targets.set(jump, loops.get(block) as Loop);
      continue;
    }
    const range: Span & Pick<Loop, "type"> =
      jump.start < label.start
        ? { type: "forward", start: blocks[blockIndex - 1]?.statementStart ?? jump.start, end: label.start }
        : { type: "backward", start: label.end, end: block.closeStart };
    targets.set(jump, addedLoops.getOrInsert(`${range.type} ${label.start}`, { ...range, block, checks: [] }));
  }
  // Loops must nest, so one that starts inside an earlier one of its block is extended to include that.
  const forwardLoops = [...addedLoops.values()].filter(({ type }) => type === "forward").sort((a, b) => a.end - b.end);
  for (const loop of forwardLoops) {
    for (const other of forwardLoops) {
      if (overlapsStart(other, loop)) loop.start = other.start;
    }
  }
  return targets;
}

/** Returns `script` without `goto` and labels. Throws a `ScriptError` for a jump that nested loops cannot express. */
export function rewriteGotos(script: string): string {
  if (!script.includes("::")) return script;
  // The line break ends a comment on the last line, after which code may be added.
  const source = `${script}\n`;
  const { jumps, loops, labels } = scanSource(source);
  if (labels.length === 0) return script;
  const targets = resolveTargets(source, jumps, loops);
  // Innermost first, among those that contain one offset.
  const allLoops = [...new Set([...loops.values(), ...targets.values()])].sort(
    (a, b) => a.end - b.end || b.start - a.start,
  );
  const keepLineBreaks = ({ start, end }: Span): string => source.slice(start, end).replace(/[^\n]/g, "");
  const edits = labels.map((span) => ({ ...span, text: ` do end ${keepLineBreaks(span)}` }));
  for (const [jump, target] of targets) {
    const enclosingLoops = allLoops.filter(({ start, end }) => start <= jump.start && jump.start < end);
    const crossedLoops = enclosingLoops.slice(0, enclosingLoops.indexOf(target));
    if (
      crossedLoops.some(({ type }) => type === "repeat") ||
      (target.type === "backward" && target.block.keyword === "repeat")
    ) {
      throw createSyntaxError(source, jump, "goto out of a repeat loop, or backward within one, is not supported");
    }
    if (allLoops.some((loop) => overlapsStart(loop, target))) {
      throw createSyntaxError(
        source,
        jump,
        "goto is not supported where a forward jump passes a backward jump's label",
      );
    }
    const jumpId = jump.start;
    for (const loop of crossedLoops) {
      loop.checks.push(` if __jump == ${jumpId} then ${loop === crossedLoops.at(-1) ? "__jump = nil" : ""} break end `);
    }
    const assignment = crossedLoops.length > 0 ? `__jump = ${jumpId}` : "";
    edits.push({ start: jump.start, end: jump.end, text: ` do ${assignment} break end ${keepLineBreaks(jump)}` });
  }
  const getAddedCode = ({ type }: Loop): string[] =>
    type === "forward" || type === "backward" ? ADDED_CODE[type] : ["", ""];
  // At one offset, inner loops close first, then outer loops open first, and then a token is replaced.
  const closings = allLoops.map((loop) => ({
    start: loop.end,
    end: loop.end,
    text: getAddedCode(loop)[1] + loop.checks.join(""),
  }));
  const openings = allLoops
    .toReversed()
    .map((loop) => ({ start: loop.start, end: loop.start, text: getAddedCode(loop)[0] }));
  let [result, copiedLength] = ["local __jump do end ", 0];
  for (const { start, end, text } of [...closings, ...openings, ...edits].sort((a, b) => a.start - b.start)) {
    result += source.slice(copiedLength, start) + text;
    copiedLength = end;
  }
  return result + source.slice(copiedLength);
}
