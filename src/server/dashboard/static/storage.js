// What outlasts a reload: tokens, the steps' outputs, and a request that has had no answer. It goes with the tab.

const MOST_OUTPUT_CHARS = 2_000_000;

export const kept = { episodes: {}, outputs: [], ...JSON.parse(sessionStorage.getItem("breakfix")) };
export const save = () => sessionStorage.setItem("breakfix", JSON.stringify(kept));

export const isMine = (id) => Object.hasOwn(kept.episodes, id);
export const myEpisodes = () => Object.keys(kept.episodes).reverse();

/** `output` has `episode`, `step`, `text`, and `sent` for a command or a query. The oldest go first. */
export function keepOutput(output) {
  kept.outputs.push(output);
  while (JSON.stringify(kept.outputs).length > MOST_OUTPUT_CHARS) kept.outputs.shift();
  save();
}

export const outputsOf = (id) => new Map(kept.outputs.filter(({ episode }) => episode === id).map((output) => [output.step, output]));
