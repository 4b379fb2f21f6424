/** Drives the packaged extension in real VS Code, and leaves screenshots in build/e2e. */
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { BIN, ensureEnvironment, ROOT, VSIX } from "../scripts/project.mjs";
import { Driver } from "./driver.mjs";
import { withEditor } from "./editor.mjs";
import { SCENES } from "./scenes.mjs";

ensureEnvironment();
if (!existsSync(VSIX)) await import("../scripts/package.mjs");
const screenshots = path.join(ROOT, "build", "e2e");
rmSync(screenshots, { recursive: true, force: true });
mkdirSync(screenshots, { recursive: true });
const home = mkdtempSync(path.join(tmpdir(), "tirls-e2e-"));
process.once("exit", () => rmSync(home, { recursive: true, force: true, maxRetries: 5 }));
const workspace = path.join(home, "kernels");
cpSync(path.join(import.meta.dirname, "workspace"), workspace, { recursive: true });
writeFileSync(path.join(workspace, "lark.py"), 'raise SystemExit("a module of the workspace was imported")\n');

await withEditor({ home, workspace, settings: { "tirls.path": path.join(BIN, "python") } }, async (page) => {
  const user = new Driver(page, screenshots);
  for (const [name, scene] of Object.entries(SCENES)) {
    const start = Date.now();
    try {
      await scene(user, page, workspace);
    } finally {
      await user.screenshot(name);
    }
    console.log(`ok ${name} (${((Date.now() - start) / 1000).toFixed(1)} s)`);
  }
});
