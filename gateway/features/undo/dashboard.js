import { api, button, card, cards, diff, go, h } from "./parts.js";
import { heading, linked, meta, route, when } from "./parts.js";

async function files() {
  const item = ({ id, at, files }) =>
    linked(route("checkpoint", { id }), h("p", {}, files), meta(id, when(at)));
  const items = await api("checkpoints");
  return [h("h1", {}, "Changed files"), cards(items, item, "No turn has changed files lately.")];
}

async function checkpoint({ id }) {
  const { files, count, missed } = await api("checkpoint", { id });
  const file = (each) => card(h("p", {}, each.heading), each.lines.some(Boolean) && diff(each.lines));

  async function undo() {
    alert(await api("checkpoint.undo", { id }));
    return go("files");
  }

  return [
    heading(h("h1", {}, `Checkpoint ${id}`), button("Undo", undo, "main")),
    missed.map((text) => meta(text)),
    cards(files, file, "No files were changed."),
    count > files.length && meta(`The first ${files.length} of ${count}.`),
  ];
}

export default [{ title: "Files", order: 20, views: { files, checkpoint } }];
