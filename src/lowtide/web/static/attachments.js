// Images that go with the next prompt: pasted, dropped or chosen.

import { $, on, toast } from "./dom.js";

const list = $("#attached"), chooser = $("#composer [type=file]");
const files = new Map(); // each item of the list, and its file

function attach(given) {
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

const base64 = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
  reader.onerror = () => reject(reader.error);
  reader.readAsDataURL(file);
});

/** The images as the server takes them, and the way to forget those once it has. */
export async function attached() {
  const items = [...files.keys()];
  const images = await Promise.all(items.map((item) => base64(files.get(item))));
  return { images, forget: () => items.forEach(remove) };
}

/** Images that come back with a prompt that was taken back. */
export function reattach(images) {
  const bytes = (data) => Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  attach(images.map(({ type, data }) => new File([bytes(data)], "", { type })));
}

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
on("click", "#attached button", (button) => remove(button.closest("li")));
addEventListener("beforeunload", (event) => files.size && event.preventDefault());
