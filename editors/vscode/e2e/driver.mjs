/** What a user does in VS Code. Each action waits for what it causes, never for a fixed time. */
import * as path from "node:path";

const PATIENCE = 8_000; // milliseconds for one try

/** A keystroke or a click is lost if it comes while the workbench is busy. */
async function retried(attempt, recover = async () => {}) {
  for (let left = 8; ; left--) {
    try {
      return await attempt();
    } catch (problem) {
      if (left === 0) throw problem;
      await recover();
    }
  }
}

export class Driver {
  constructor(page, screenshots) {
    this.page = page;
    this.screenshots = screenshots;
  }

  /** The editor of the first or second group. */
  pane(index) {
    return this.page.locator(".editor-group-container").nth(index).locator(".monaco-editor").first();
  }

  /** Monaco draws spaces as no-break spaces, which Playwright's text matching takes as spaces. */
  line(index, text) {
    return this.pane(index).locator(".view-line", { hasText: text }).first();
  }

  /** Tries `action` until `result` shows. */
  async until(result, action) {
    const attempt = async () => {
      await action();
      await result.first().waitFor({ timeout: PATIENCE });
    };
    await retried(attempt, () => this.page.keyboard.press("Escape"));
  }

  async open(name) {
    const file = this.page.locator(".explorer-folders-view .monaco-list-row", { hasText: name });
    await this.until(this.page.locator(".tab.active", { hasText: name }), () => file.dblclick());
  }

  row(label) {
    return this.page
      .locator(".quick-input-widget .monaco-list-row .label-name")
      .getByText(label, { exact: true })
      .first();
  }

  async pick(label) {
    await this.row(label).click();
  }

  async palette(command) {
    await this.until(this.row(command), async () => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(`>${command}`, { timeout: PATIENCE });
    });
    await this.pick(command);
  }

  /** The middle of `word` on the screen, in the line that has `text`. */
  async point(index, text, word) {
    for (let left = 20; left > 0; left--) {
      const [x, y] = await this.measure(index, text, word);
      if (x > 0 && y > 0) return [x, y]; // else Monaco has just redrawn the line, and the one that was found has no place
    }
    throw new Error(`"${word}" is not on the screen`);
  }

  async measure(index, text, word) {
    return this.line(index, text).evaluate((line, word) => {
      let at = line.textContent.replaceAll("\u00a0", " ").indexOf(word) + Math.floor((word.length - 1) / 2);
      const texts = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
      while (texts.nextNode() && at >= texts.currentNode.length) at -= texts.currentNode.length;
      const range = document.createRange();
      range.setStart(texts.currentNode, at);
      range.setEnd(texts.currentNode, at + 1);
      const box = range.getBoundingClientRect();
      return [box.x + box.width / 3, box.y + box.height / 2];
    }, word);
  }

  async click(index, text, word = text) {
    await this.page.mouse.click(...(await this.point(index, text, word)));
  }

  async hover(text, word, expected) {
    await this.until(this.page.locator(".monaco-hover:visible", { hasText: expected }), async () => {
      await this.page.mouse.move(700, 780);
      await this.page.mouse.move(...(await this.point(0, text, word)), { steps: 4 });
    });
  }

  /** Waits for the linked view's highlight on the line that has `text`. */
  async lit(index, text, timeout) {
    const top = await this.line(index, text).evaluate((line) => line.style.top);
    const overlay = `.view-overlays > div[style*="top:${top}"], .view-overlays > div[style*="top: ${top}"]`;
    const light = this.pane(index).locator(overlay).locator('[class*="TextEditorDecorationType"]').first();
    await light.waitFor({ state: "attached", timeout });
  }

  /** Clicks a line of one pane until the line that has `linked` is lit in the other. */
  async follow(index, text, linked) {
    await retried(async () => {
      await this.click(index, text);
      await this.lit(1 - index, linked, PATIENCE);
    });
  }

  /** A notification that comes soon after others gets no toast, and is only in the list behind the bell. */
  async notified(text) {
    const message = this.page.locator(".notification-list-item-message:visible", { hasText: text }).first();
    await message.waitFor({ timeout: 20_000 }).catch(async () => {
      await this.page.locator("#status\\.notifications").click();
      await message.waitFor();
    });
  }

  async screenshot(name) {
    await this.page.screenshot({ path: path.join(this.screenshots, `${name}.png`) });
  }
}
