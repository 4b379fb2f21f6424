/** What is tried, in order. Each scene starts from the state that the one before it leaves. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import * as path from "node:path";

export const SCENES = {
  async squiggle(user, page) {
    await user.open("blur.py");
    await page.locator(".squiggly-error").waitFor();
    await page.locator(".codelens-decoration", { hasText: "checked for llvm" }).first().waitFor();
    await page.locator(".statusbar-item", { hasText: "tirls: llvm" }).waitFor();
    await user.hover("B[y, x] =", "x + 1", "x = 255");
  },
  async hover(user) {
    await user.hover("Y[i] =", "X", "LLVM IR");
  },
  async linked(user, page) {
    await page.keyboard.press("Escape");
    await user.click(0, "Y[i] =");
    await user.palette("tirls: Show Lowered Code");
    await user.pick("TIR");
    await user.lit(1, "T.Broadcast(a");
    await user.follow(1, "T.parallel(", "for io");
    await user.screenshot("linked-tir");
    await user.palette("tirls: Show As…");
    await user.pick("LLVM IR");
    await page.locator(".tab.active", { hasText: "saxpy.ll" }).waitFor();
    await user.follow(0, "Y[i] =", "load <");
    await user.palette("View: Toggle Primary Side Bar Visibility");
    await user.hover("B[y, x] =", "x + 1", "x = 255");
  },
  async fix(user, page) {
    await page.keyboard.press("Escape");
    const fix = page.locator(".action-widget .monaco-list-row.action", { hasText: /loop|guard|range/i });
    await user.until(fix, async () => {
      await user.click(0, "B[y, x] =", "x + 1");
      await page.keyboard.press("Control+.");
    });
    await user.screenshot("fix-menu");
    await page.keyboard.press("Enter");
    await page.locator(".squiggly-error").waitFor({ state: "detached" });
  },
  async refresh(user, page) {
    await user.click(0, "Y[i] =");
    await page.keyboard.press("End");
    await page.keyboard.type(" + T.sq");
    await user.until(page.locator(".suggest-widget .monaco-list-row", { hasText: "sqrt" }), () =>
      page.keyboard.press("Control+Space"),
    );
    await user.screenshot("completion");
    await page.keyboard.type("rt(a)");
    await page.keyboard.press("Control+s");
    await page.locator(".tab.dirty").waitFor({ state: "detached" });
    await user.line(1, "sqrt").waitFor();
  },
  async compile(user, page, workspace) {
    await user.palette("tirls: Compile");
    await user.pick("Object file");
    await user.notified("wrote build/blur_saxpy.o");
    assert.ok(existsSync(path.join(workspace, "build", "blur_saxpy.o")));
  },
  async run(user) {
    await user.palette("tirls: Run");
    await user.notified("saxpy ran in");
  },
  async lens(user, page) {
    const lenses = page.locator(".codelens-decoration a", { hasText: "Run" });
    const tops = await lenses.evaluateAll((all) => all.map((each) => each.getBoundingClientRect().top));
    await lenses.nth(tops.indexOf(Math.min(...tops))).click();
    await user.notified("blur ran in");
  },
  async steps(user, page) {
    await user.click(0, "Y[i] =");
    await user.palette("tirls: Show Lowering Steps");
    await page.locator(".monaco-list-row", { hasText: /^lower.blocks/ }).click();
    await page.locator(".monaco-diff-editor .line-delete").first().waitFor({ state: "attached" });
  },
  async notebook(user, page) {
    await user.palette("View: Close All Editor Groups");
    await user.palette("View: Show Explorer");
    await user.open("cells.ipynb");
    // The cells themselves are drawn only with a service worker, which is blocked.
    await user.palette("Problems: Focus on Problems View");
    await page.locator(".markers-panel .monaco-list-row", { hasText: "index 8 is outside `A`" }).waitFor();
  },
  async tir(user, page) {
    await user.open("fill.tir");
    await user.palette("tirls: Restart Server");
    await page.locator(".squiggly-error:visible").first().waitFor();
    await user.palette("tirls: Select Target");
    await user.pick("interp");
    await page.locator(".statusbar-item", { hasText: "tirls: interp" }).waitFor();
  },
};
