// Images that go with the next prompt: pasted, dropped or chosen. The server keeps them with the draft.

import { $, beforeLeaving, call, on, toast } from "./dom.js";

const list = $("#attached"), chooser = $("#composer [type=file]");
const files = new Map(); // each item of the list, and its file
const { session } = document.body.dataset;
let changes = 0;

function show(given) {
  for (const file of given) {
    if (!file.type.startsWith("image/")) {
      toast(list.dataset.notImage.replace("{name}", () => file.name));
      continue;
    }
    const item = $("template", list).content.firstElementChild.cloneNode(true);
    Object.assign($("img", item), { src: URL.createObjectURL(file), alt: file.name });
    files.set(item, file);
    list.append(item);
  }
}

function remove(item) {
  URL.revokeObjectURL($("img", item).src);
  files.delete(item);
  item.remove();
}

const fileOf = ({ type, data }) => new File([Uint8Array.from(atob(data), (each) => each.charCodeAt(0))], "", { type });

const base64 = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
  reader.onerror = () => reject(reader.error);
  reader.readAsDataURL(file);
});

/** One request after another. The list is busy until the server has all that it shows. */
function keep() {
  const change = ++changes;
  list.ariaBusy = "true";
  kept = kept.then(async () => {
    if (change !== changes) return;
    const encoded = [...files.values()].map(async (file) => ({ type: file.type, data: await base64(file) }));
    await call("draft/images", { session, images: await Promise.all(encoded) });
    if (change === changes) list.ariaBusy = null;
  }).catch(() => {});
}

function attach(given) {
  show(given);
  keep();
}

function detach(items) {
  items.forEach(remove);
  if (items.length) keep();
}

/** The images as the server takes them, and the way to forget those once it has. */
export async function attached() {
  await kept;
  const items = [...files.keys()];
  const images = await Promise.all(items.map((item) => base64(files.get(item))));
  return { images, forget: () => detach(items) };
}

/** Images that come back with a prompt that was taken back. */
export function reattach(images) {
  if (images.length) attach(images.map(fileOf));
}

let kept = call(`draft/images?${new URLSearchParams({ session })}`).then((images) => show(images.map(fileOf))).catch(() => {});
beforeLeaving(() => kept);

on("paste", "#composer", (_, event) => {
  // Text copied from a spreadsheet comes with a picture of itself.
  if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/html") && event.clipboardData.getData("text")) return;
  event.preventDefault();
  attach(event.clipboardData.files);
});
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
});
on("click", "#attach", () => chooser.click());
chooser.addEventListener("change", () => {
  attach(chooser.files);
  chooser.value = "";
});
on("click", "#attached button", (button) => detach([button.closest("li")]));
addEventListener("beforeunload", (event) => files.size && list.ariaBusy && event.preventDefault());
