"""websockets, json and base64, with no recovery, validation, turns or scheduling of tools."""

import asyncio
import base64
import json
import ssl

from websockets.asyncio.client import connect

TLS = ssl.create_default_context()


async def run(app):
    async with connect(f"wss://{app.address}", ssl=TLS, compression=None) as socket:
        await {"gemini": gemini, "openai": openai}[app.protocol](app, socket)


async def gemini(app, socket):
    await socket.send(json.dumps({"setup": {"model": f"models/{app.model}"}}))
    await socket.recv()

    async def send():
        async for pcm in app.microphone():
            blob = {"mimeType": "audio/pcm;rate=16000", "data": base64.b64encode(pcm).decode()}
            await socket.send(json.dumps({"realtimeInput": {"audio": blob}}))

    async def receive():
        async for frame in socket:
            message = json.loads(frame)
            content = message.get("serverContent", {})
            for part in content.get("modelTurn", {}).get("parts", ()):
                app.play(base64.b64decode(part["inlineData"]["data"]))
            if "interrupted" in content:
                app.clear()
            for call in message.get("toolCall", {}).get("functionCalls", ()):
                result = app.work(**call["args"])
                answer = {"id": call["id"], "name": call["name"], "response": result}
                await socket.send(json.dumps({"toolResponse": {"functionResponses": [answer]}}))

    await asyncio.gather(send(), receive())


async def openai(app, socket):
    await socket.send(json.dumps({"type": "session.update", "session": {"type": "realtime"}}))

    async def send():
        async for pcm in app.microphone(24_000):
            audio = base64.b64encode(pcm).decode()
            await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))

    async def answer(call):
        output = json.dumps(app.work(**json.loads(call["arguments"])))
        item = {"type": "function_call_output", "call_id": call["call_id"], "output": output}
        await socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
        await socket.send(json.dumps({"type": "response.create"}))

    async def receive():
        async for frame in socket:
            event = json.loads(frame)
            if event["type"] == "response.output_audio.delta":
                app.play(base64.b64decode(event["delta"]))
            elif event["type"] == "input_audio_buffer.speech_started":
                app.clear()
            elif event["type"] == "response.done":
                for item in event["response"]["output"]:
                    if item["type"] == "function_call":
                        await answer(item)

    await asyncio.gather(send(), receive())
