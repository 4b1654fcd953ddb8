// Calls Hopwatch with the official Node SDK, and prints what each call gave as JSON.
// ../clients_test.go sets OPENAI_BASE_URL and OPENAI_API_KEY, and judges the result.
import { Buffer, File } from "node:buffer";
import process from "node:process";
import OpenAI from "openai";

Object.assign(globalThis, { File }); // The SDK needs this global, which Debian 12's Node 18 lacks.

const client = new OpenAI({ maxRetries: 0 });
const input = "one two three";
/** @type {OpenAI.ChatCompletionMessageParam[]} */
const messages = [{ role: "user", content: input }];
const breakEarly = { headers: { "x-sim-break-after": "2" } };

/** @param {string | null} text */
const words = (text) => text?.match(/\S+/g)?.length ?? 0;

/**
 * Counts the words that came before a stream raised the SDK's own error.
 * @template Event
 * @param {AsyncIterable<Event>} stream
 * @param {(event: Event) => string} textOf
 * @returns {Promise<string>}
 */
async function readUntilError(stream, textOf) {
  let text = "";
  try {
    for await (const event of stream) text += textOf(event);
  } catch (error) {
    if (!(error instanceof OpenAI.APIError)) throw error;
    return `${words(text)} words, raised ${error.code}`;
  }
  return `${words(text)} words, raised nothing`;
}

/** @type {Record<string, () => Promise<string>>} */
const calls = {
  async stream() {
    const stream = await client.chat.completions.create({ model: "stream", messages, stream: true });
    let text = "";
    let finish;
    for await (const { choices } of stream) {
      text += choices[0].delta.content ?? ""; // As most programs do, which crash on a chunk with no choices.
      finish = choices[0].finish_reason;
    }
    return `${words(text)} words, ${finish}`;
  },

  async tool_call() {
    const stream = client.chat.completions.stream({
      model: "tool_call",
      messages,
      tools: [{ type: "function", function: { name: "get_weather" } }],
    });
    const { tool_calls: toolCalls = [] } = await stream.finalMessage();
    return toolCalls
      .filter((call) => call.type === "function")
      .map((call) => `${call.function.name}(${Object.keys(JSON.parse(call.function.arguments))})`)
      .join();
  },

  async responses() {
    const response = await client.responses.create({ model: "responses", input });
    return `${words(response.output_text)} words, ${response.status}`;
  },

  async responses_stream() {
    let text = "";
    const response = await client.responses
      .stream({ model: "responses_stream", input })
      .on("response.output_text.delta", (event) => (text += event.delta))
      .finalResponse();
    return `${words(text)} words, ${response.status}`;
  },

  async embeddings() {
    const { data } = await client.embeddings.create({ model: "embeddings", input: ["one", "two"] });
    return `${data.length} vectors of ${data[0].embedding.length}`;
  },

  async upload() {
    const sound = Buffer.alloc(1 << 20, Uint8Array.from({ length: 256 }, (_, byte) => byte));
    const file = await OpenAI.toFile(sound, "sound.wav");
    return (await client.audio.transcriptions.create({ model: "upload", file })).text;
  },

  async retried() {
    const { choices } = await client.chat.completions.create({ model: "retried", messages }, { maxRetries: 1 });
    return `${words(choices[0].message.content)} words, ${choices[0].finish_reason}`;
  },

  async broken_chat() {
    const stream = await client.chat.completions.create({ model: "broken_chat", messages, stream: true }, breakEarly);
    return readUntilError(stream, (chunk) => chunk.choices[0].delta.content ?? "");
  },

  async broken_responses() {
    const stream = await client.responses.create({ model: "broken_responses", input, stream: true }, breakEarly);
    return readUntilError(stream, (event) => (event.type === "response.output_text.delta" ? event.delta : ""));
  },
};

/** @type {Record<string, string>} */
const results = {};
for (const [name, call] of Object.entries(calls)) results[name] = await call();
process.stdout.write(JSON.stringify(results));
