/** Real VS Code, as code-server, and a browser to drive it. Both stay on 127.0.0.1. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { chromium } from "playwright-core";
import { run, VSIX } from "../scripts/project.mjs";
import { browserPath, codeServerFolder } from "./tools.mjs";

const SETTINGS = {
  "workbench.colorTheme": "Dark Modern",
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "breadcrumbs.enabled": false,
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "editor.fontFamily": "'DejaVu Sans Mono', monospace",
  "editor.fontSize": 13,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "telemetry.telemetryLevel": "off",
};

/** Opens `workspace` with the packaged extension, and gives `use` the page. `home` takes all that VS Code writes. */
export async function withEditor({ home, workspace, settings }, use) {
  const [bin, executablePath] = [codeServerFolder(), browserPath()];
  const data = path.join(home, "data");
  for (const [scope, values] of Object.entries({ User: SETTINGS, Machine: settings })) {
    mkdirSync(path.join(data, scope), { recursive: true });
    writeFileSync(path.join(data, scope, "settings.json"), JSON.stringify(values));
  }
  writeFileSync(path.join(home, "config.yaml"), "auth: none\n");
  const env = {
    ...process.env,
    PATH: bin + path.delimiter + process.env.PATH,
    EXTENSIONS_GALLERY: "{}", // else it looks for a marketplace
    VSCODE_CLI: "1", // else it takes its environment from a login shell
    XDG_DATA_HOME: home,
  };
  for (const name of ["PORT", "VSCODE_IPC_HOOK_CLI", "PYTHONDONTWRITEBYTECODE"]) delete env[name];
  const folders = [
    "--config",
    path.join(home, "config.yaml"),
    "--user-data-dir",
    data,
    "--extensions-dir",
    path.join(home, "extensions"),
  ];
  const program = path.join(bin, "code-server");
  run(program, [...folders, "--install-extension", VSIX], { env, stdio: "pipe" });

  const options = [
    "--bind-addr",
    "127.0.0.1:0",
    "--disable-telemetry",
    "--disable-update-check",
    "--disable-proxy",
    "--disable-workspace-trust",
  ];
  const server = spawn(program, [...folders, ...options], { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
  const ended = once(server, "exit");
  const endGroup = () =>
    void (server.exitCode === null && server.signalCode === null && process.kill(-server.pid, "SIGKILL"));
  process.once("exit", endGroup);
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => process.exit(1));
  let browser;
  try {
    const origin = await new Promise((resolve, reject) => {
      let said = "";
      server.stdout.on("data", (text) => {
        const address = /listening on (http:\/\/127\.0\.0\.1:\d+)\//.exec((said += text));
        if (address) resolve(address[1]);
      });
      ended.then(() => reject(new Error(`code-server did not start:\n${said}`)));
    });
    const args = [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ];
    browser = await chromium.launch({ executablePath, args });
    const context = await browser.newContext({ viewport: { width: 1440, height: 810 }, serviceWorkers: "block" });
    await context.route(
      (url) => url.hostname !== "127.0.0.1",
      (route) => route.abort(),
    );
    const page = await context.newPage();
    page.setDefaultTimeout(90_000);
    await page.goto(`${origin}/?folder=${encodeURIComponent(workspace)}`);
    await use(page);
  } finally {
    await browser?.close();
    endGroup();
    await ended;
  }
}
