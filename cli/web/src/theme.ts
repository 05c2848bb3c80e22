// Light or dark: the system's choice until the reader makes another.

const STORED = "tracker-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
let chosen: string | null = null;

function apply(): void {
  document.documentElement.dataset.theme = chosen ?? (system.matches ? "dark" : "light");
  dispatchEvent(new Event("themechange"));
}

/** A sandboxed page, as CI systems serve artifacts, may not touch storage. */
function withStorage(use: (storage: Storage) => void): void {
  try {
    use(localStorage);
  } catch {
    // The choice then lasts as long as the page.
  }
}

export function startTheme(): void {
  withStorage((storage) => (chosen = storage.getItem(STORED)));
  system.addEventListener("change", apply);
  apply();
}

export function toggleTheme(): void {
  const next = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  chosen = (next === "dark") === system.matches ? null : next;
  withStorage((storage) => (chosen ? storage.setItem(STORED, chosen) : storage.removeItem(STORED)));
  apply();
}

/** Reads the style sheet's variables, for canvases. */
export function palette(): (name: string) => string {
  const [style, known] = [getComputedStyle(document.documentElement), new Map<string, string>()];
  return (name) => {
    if (!known.has(name)) known.set(name, style.getPropertyValue(`--${name}`).trim());
    return known.get(name) ?? "";
  };
}
