"""A chat agent that remembers: recall, prompt, reply, remember.

    memshard serve &
    python examples/agent.py ana
    python examples/agent.py ana --model-url http://127.0.0.1:8080/v1 --model-name my-model

Without a model it prints what it would have told one. A model's key is read from $MODEL_API_KEY.
"""

import argparse
import json
import os
import sys
import urllib.request
import uuid

from memshard import Client

RECENT_TURNS = 10


def ask_model(url: str, name: str, messages: list[dict[str, str]]) -> str:
    request = urllib.request.Request(
        f"{url.rstrip('/')}/chat/completions",
        json.dumps({"model": name, "messages": messages}).encode(),
        {"Content-Type": "application/json"},
    )
    if key := os.environ.get("MODEL_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=120) as response:
        return json.load(response)["choices"][0]["message"]["content"] or ""


def main() -> None:
    parser = argparse.ArgumentParser(description="A chat agent that remembers.")
    parser.add_argument("user")
    parser.add_argument("--address", help="of memshard (default: this machine)")
    parser.add_argument("--model-url", help="an OpenAI-compatible base URL")
    parser.add_argument("--model-name", default="default")
    args = parser.parse_args()

    conversation = str(uuid.uuid4())
    recent: list[dict[str, str]] = []
    print("Say something. Ctrl-D ends the conversation.", file=sys.stderr)
    with Client(args.address, agent="example") as client:
        memory = client.user(args.user)
        for line in filter(None, map(str.strip, sys.stdin)):
            found = memory.recall(line, max_tokens=800)

            system = f"You are a helpful assistant.\n{found.text}"
            if found.question:
                system += f"\nIf it fits, end by asking: {found.question}"
            turns = [{"role": "user", "content": line}]

            if args.model_url:
                prompt = [{"role": "system", "content": system}, *recent, *turns]
                reply = ask_model(args.model_url, args.model_name, prompt)
                turns.append({"role": "assistant", "content": reply})
            else:
                reply = system
            print(reply, end="\n\n", flush=True)

            memory.remember(turns, conversation=conversation)
            recent = [*recent, *turns][-RECENT_TURNS:]


if __name__ == "__main__":
    main()
