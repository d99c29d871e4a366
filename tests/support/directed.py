"""A call with exact words, a hand-off, a guard and a prompt, whose texts look like markup."""

AGENT_FILE = '''
from antiphon.live import Agent, Guard, Say

def no_cards(text):
    return "4111" not in text

guard = Guard(no_cards, instead="Say that you <i>cannot</i>.")
billing = Agent(name="[b]billing", guards=[guard])

def to_billing() -> Agent:
    """Pass the caller on."""
    return billing

agent = Agent(name="desk", tools=[to_billing], greeting=Say("Recorded.", bytes([0, 9]) * 2400))
'''


def script(server):
    """For the user's turns "My bill" and "My card?"."""
    server.call("to_billing")
    for reply in ("Bills.", "It is <u>4111</u>.", "I cannot."):
        server.say(reply)
