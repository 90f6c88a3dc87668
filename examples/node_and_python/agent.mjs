// The Node agent: run.py starts it with the sidecar's address in $OUTRIDER_ADDRESS.
import { BudgetExceeded, Client } from "outrider";

const sidecar = new Client();
const agent = sidecar.task(process.argv[2]).agent("node");

await agent.send("python", "Ready when you are.", { tokens: 0 });
const [go] = await agent.receive({ sender: "python", wait: 30 });
await go.ack();

for (let page = 1; ; page++) {
  let hold;
  try {
    hold = await agent.reserve({ tokens: 500, wait: 10 });
  } catch (error) {
    if (!(error instanceof BudgetExceeded)) throw error;
    console.log(`node stopped: ${error.reason}`);
    break;
  }
  await hold.use(async () => {
    await new Promise((resolve) => setTimeout(resolve, 50)); // the model call
    await hold.settle({ tokens: 400 });
  });
  await agent.board.update("notes", (old) => [...old, { by: "node", page }], { default: [] });
}
sidecar.close();
