// A tool loop on a provider's own library, with no word of Outrider. Every other call is streamed.
const { spawnSync } = require("node:child_process");
const { Anthropic } = require("@anthropic-ai/sdk");
const { OpenAI } = require("openai");

const schema = { type: "object", properties: { command: { type: "string" } } };
const history = [{ role: "user", content: "Fix the failing test." }];
const bash = ({ command }) => spawnSync("sh", ["-c", `(${command}) 2>&1`], { encoding: "utf8" }).stdout;

const steps = {
  async chat(streams) {
    const api = new OpenAI().chat.completions;
    const request = { model: "gpt-4o", messages: history, tools: [{ type: "function", function: { name: "bash" } }] };
    const { message } = (await (streams ? api.stream(request).finalChatCompletion() : api.create(request))).choices[0];
    for (const call of message.tool_calls ?? []) {
      history.push(message, { role: "tool", tool_call_id: call.id, content: bash(JSON.parse(call.function.arguments)) });
    }
    return message.content;
  },
  async responses(streams) {
    const api = new OpenAI().responses;
    const request = { model: "gpt-5", input: history, tools: [{ type: "function", name: "bash", parameters: schema }] };
    const [item] = (await (streams ? api.stream(request).finalResponse() : api.create(request))).output;
    if (item.type === "message") return item.content[0].text;
    history.push(item, { type: "function_call_output", call_id: item.call_id, output: bash(JSON.parse(item.arguments)) });
  },
  async messages(streams) {
    const api = new Anthropic().messages;
    const tools = [{ name: "bash", input_schema: schema }];
    const request = { model: "claude-sonnet-4-5", max_tokens: 4000, messages: history, tools };
    const { content } = await (streams ? api.stream(request).finalMessage() : api.create(request));
    if (content[0].type === "text") return content[0].text;
    const result = { type: "tool_result", tool_use_id: content[0].id, content: bash(content[0].input) };
    history.push({ role: "assistant", content }, { role: "user", content: [result] });
  },
};

(async () => {
  let text;
  for (let streams = true; !text; streams = !streams) text = await steps[process.argv[2]](streams);
  console.log(text);
})();
