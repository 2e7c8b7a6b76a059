// Finding elements, hearing events, and calling the server.

export const $ = (selector, root = document) => root.querySelector(selector);

export function on(type, selector, handle, capture = false) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  }, capture);
}

export class Refusal extends Error {}

const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

/** GET, or POST `data`. The answer is JSON, or HTML that the server has escaped. */
export async function call(url, data, { keepalive = false } = {}) {
  const options = data && { method: "POST", body: JSON.stringify(data, wellFormed), keepalive };
  const response = await fetch(url, options).catch(() => null);
  const json = response?.headers.get("content-type")?.includes("json");
  if (!response?.ok) {
    const { error = document.body.dataset.offline, ...particulars } = json ? await response.json() : {};
    throw Object.assign(new Refusal(error), particulars);
  }
  return json ? response.json() : response.text();
}

export function toast(message = "") {
  $("#toast").textContent = message;
}

const farewells = [];

/** `farewell` is awaited before the page is left for one that the server names. */
export const beforeLeaving = (farewell) => farewells.push(farewell);

export async function leaveFor(url) {
  await Promise.allSettled(farewells.map((farewell) => farewell()));
  location.assign(url);
}
