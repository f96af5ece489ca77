// Every page works without this. It adds live progress and a few courtesies.

const POLL_MS = 1000;
const POLL_SLOWEST_MS = 5000;

if (location.pathname.startsWith("/sign-in") && new URLSearchParams(location.search).has("code")) {
  history.replaceState(null, "", "/sign-in");
}

// `data-live` names a state. While that lasts its region is refreshed, and when it ends the whole page is.
async function follow(region, wait) {
  await new Promise((resolve) => setTimeout(resolve, wait));
  const address = region.dataset.address;
  const response = document.hidden ? null : await fetch(address).catch(() => null);
  if (response && response.status < 500) {
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("[data-live]");
    if (fresh?.dataset.live !== region.dataset.live) return location.replace(address);
    if (fresh.innerHTML !== region.innerHTML && !region.contains(document.activeElement)) {
      region.replaceChildren(...fresh.childNodes);
    }
  }
  follow(region, Math.min(wait * 1.05, POLL_SLOWEST_MS));
}

const live = document.querySelector("[data-live]");
if (live) follow(live, POLL_MS);

for (const input of document.querySelectorAll("input[type=file][data-most]")) {
  input.addEventListener("change", () => {
    const tooLarge = input.files[0]?.size > Number(input.dataset.most);
    input.setCustomValidity(tooLarge ? input.dataset.tooLarge : "");
    input.reportValidity();
  });
}

// A double click must not start the same work twice.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "download" in form.dataset) return;
  if (form.ariaBusy === "true") event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

// Keys act only while the focus is within `data-keys`, and one that is held down labels a single answer.
document.querySelector("[data-keys]")?.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const controls = event.currentTarget.querySelectorAll("[aria-keyshortcuts]");
  [...controls].find((one) => one.getAttribute("aria-keyshortcuts") === event.key)?.click();
});
