// The light and dark themes. The page follows the system's until the user chooses one.

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

/** The colors of the current theme in style.css, for drawing on canvases. */
export const palette = {};

function applyTheme() {
  root.dataset.theme = localStorage.getItem("theme") ?? (systemDark.matches ? "dark" : "light");
  const style = getComputedStyle(root);
  for (const name of ["text", "muted", "neutral", "grid", "accent"]) palette[name] = style.getPropertyValue(`--${name}`);
  palette.classes = style.getPropertyValue("--classes").split(" ");
  document.dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  localStorage.setItem("theme", root.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
}

systemDark.onchange = applyTheme;
applyTheme();
