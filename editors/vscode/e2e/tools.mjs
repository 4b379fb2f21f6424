/** Finds code-server and Chromium, and installs the one that is missing. */
import { existsSync } from "node:fs";
import * as path from "node:path";
import { ROOT, run } from "../scripts/project.mjs";

function onPath(...names) {
  const folders = process.env.PATH.split(path.delimiter);
  return names.flatMap((name) => folders.map((folder) => path.join(folder, name))).find((each) => existsSync(each));
}

export function codeServerFolder() {
  const prefix = path.join(ROOT, ".tools", "code-server");
  if (!existsSync(path.join(prefix, "bin", "code-server"))) {
    const installer = onPath("micromamba", "mamba", "conda");
    if (!installer)
      throw new Error("code-server comes from conda-forge, so micromamba, mamba or conda must be on PATH");
    run(installer, [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      prefix,
      "--override-channels",
      "-c",
      "conda-forge",
      "code-server",
    ]);
  }
  return path.join(prefix, "bin");
}

export function browserPath() {
  const find = () => process.env.CHROMIUM || onPath("chromium", "chromium-browser", "google-chrome");
  if (!find()) {
    if (!onPath("apt-get")) throw new Error("install Chromium, or name it in the variable CHROMIUM");
    const apt = (...args) => (process.getuid() === 0 ? run("apt-get", args) : run("sudo", ["apt-get", ...args]));
    apt("update", "-qq");
    apt("install", "-qq", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core");
  }
  return find();
}
