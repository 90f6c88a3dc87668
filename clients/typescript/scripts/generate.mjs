// Writes src/outrider/v1 from proto/. With --check it changes nothing, and fails if what is committed has drifted.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const home = join(import.meta.dirname, "..");
const committed = join(home, "src/outrider/v1");
const scratch = mkdtempSync(join(tmpdir(), "outrider-stubs-"));
const fresh = join(scratch, "outrider/v1");
const read = (path) => existsSync(path) && readFileSync(path, "utf8");

try {
  execFileSync("buf", ["generate", "../../proto", "--output", scratch], { cwd: home, stdio: "inherit" });
  if (process.argv.includes("--check")) {
    const names = new Set([...readdirSync(fresh), ...readdirSync(committed)]);
    const stale = [...names].filter((name) => read(join(fresh, name)) !== read(join(committed, name)));
    if (stale.length) {
      console.error(`Out of date; run \`npm run generate --prefix clients/typescript\`: ${stale.join(", ")}`);
      process.exitCode = 1;
    }
  } else {
    rmSync(committed, { recursive: true, force: true });
    cpSync(fresh, committed, { recursive: true });
  }
} finally {
  rmSync(scratch, { recursive: true });
}
