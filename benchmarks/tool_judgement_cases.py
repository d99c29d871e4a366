"""Model-labelled turns for `tool_judgement.py`.

The prompts were tuned on `TUNING`. `FRESH` was written before the tuning. Its last case showed that
the router needed examples of a refusal, and the others took no part.
"""

from dataclasses import dataclass, field

from antiphon.server.model import Call, Declaration, Entry, Result, Said


def tool(name: str, description: str, /, **parameters: str | list[str]) -> Declaration:
    properties = {
        key: {"type": kind} if isinstance(kind, str) else {"type": "string", "enum": kind}
        for key, kind in parameters.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return Declaration(name, description, schema)


@dataclass
class Case:
    text: str
    tool: str | None = None
    args: dict[str, object] = field(default_factory=dict)
    """A string must be part of the argument, ignoring case. Anything else must equal it."""
    history: tuple[Entry, ...] = ()


WEATHER = (tool("weather", "The current weather in a city.", city="string"),)
DESK = (
    tool("set_timer", "Start a countdown timer.", minutes="number"),
    tool("add_note", "Save a note.", text="string"),
    tool("list_notes", "List the saved notes."),
    tool("delete_note", "Delete a note by its number.", number="integer"),
)
SUMS = (
    tool("add", "Add two numbers.", a="integer", b="integer"),
    tool("get_time", "The current time."),
)
KITCHEN = (
    tool("add_note", "Save a note.", text="string"),
    tool("read_notes", "Read out the saved notes."),
    tool("delete_note", "Delete a note.", about="string"),
    tool("set_timer", "Start a countdown timer.", amount="number", unit=["seconds", "minutes"]),
    tool("check_timers", "How much time is left on the timers."),
)
PANTRY = (
    tool("count_stock", "How many of an item are in the pantry.", item="string"),
    tool("throw_away", "Throw away all of an item.", item="string"),
)
MILES = (tool("miles_to_kilometers", "Convert miles to kilometers.", miles="number"),)
HOUSE = (
    tool("set_light", "Turn a room's light on or off.", room="string", state=["on", "off"]),
    tool("send_message", "Send a text message to a contact.", to="string", text="string"),
    tool("order_status", "Look up where an order is.", order_id="integer"),
)

ASKED_WEATHER = (
    Said("user", "What's the weather in Oslo?"),
    Call("weather", {"city": "Oslo"}),
    Result("weather", {"result": {"celsius": 4, "sky": "rain"}}),
    Said("model", "It is 4 degrees and raining in Oslo."),
)
LISTED = (
    Said("user", "Read my notes."),
    Call("list_notes", {}),
    Result("list_notes", {"result": {"1": "water the plants", "2": "book the vet"}}),
    Said("model", "You have two notes: water the plants, and book the vet."),
)
STORY = (
    Said("user", "Tell me a story about a dragon."),
    Said("model", "Once upon a time, a dragon named Ember lived in a castle."),
)

TUNING = [
    (
        WEATHER,
        [
            Case("What's the weather in Paris?", "weather", {"city": "paris"}),
            Case("Stop, what's the weather like in Tokyo?", "weather", {"city": "tokyo"}),
            Case("Do I need an umbrella in Seattle?", "weather", {"city": "seattle"}),
            Case("How hot is it in Cairo today?", "weather", {"city": "cairo"}),
            Case("And in London?", "weather", {"city": "london"}, ASKED_WEATHER),
            Case("Wait, how is the weather in Rome?", "weather", {"city": "rome"}, STORY),
            Case("Thanks, that's all.", history=ASKED_WEATHER),
            Case("Tell me a story about a dragon.", history=ASKED_WEATHER),
            Case("Tell me more about its castle.", history=STORY),
            Case("What was the story about?", history=STORY),
            Case("I had a great time in Rome."),
            Case("Tell me about Berlin."),
            Case("What is the capital of France?"),
            Case("Why is the sky blue?"),
            Case("Which city do I live in?"),
        ],
    ),
    (
        DESK,
        [
            Case("Set a timer for five minutes.", "set_timer", {"minutes": 5}),
            Case("Wake me in 45 minutes.", "set_timer", {"minutes": 45}),
            Case("Give me a timer for half an hour.", "set_timer", {"minutes": 30}),
            Case("Make a note to buy milk.", "add_note", {"text": "milk"}),
            Case("Write down that the meeting moved to Friday.", "add_note", {"text": "friday"}),
            Case("Add a note, call the dentist.", "add_note", {"text": "dentist"}),
            Case("What are my notes?", "list_notes"),
            Case("Read me my notes.", "list_notes"),
            Case("Delete note 2.", "delete_note", {"number": 2}),
            Case("Remove the one about the vet.", "delete_note", {"number": 2}, LISTED),
            Case("Okay, thank you.", history=LISTED),
            Case("How long should I boil an egg?"),
            Case("My name is Priya."),
            Case("What is my name?"),
            Case("What can you do?"),
            Case("Never mind."),
            Case("Don't delete my notes."),
            Case("Do not start the timer."),
            Case("Don't forget to note that rent is due.", "add_note", {"text": "rent"}),
            Case("Goodbye."),
            Case("I had a great time in Rome."),
        ],
    ),
    (
        SUMS,
        [
            Case("What is 17 plus 25?", "add", {"a": 17, "b": 25}),
            Case("Add two and three.", "add", {"a": 2, "b": 3}),
            Case("What time is it?", "get_time"),
            Case("Have you got the time on you?", "get_time"),
            Case("Who painted the Mona Lisa?"),
            Case("Hello, how are you?"),
            Case("I have two cats and three dogs."),
        ],
    ),
    (
        KITCHEN,
        [
            Case("Read my notes.", "read_notes"),
            Case("Delete the note about milk.", "delete_note", {"about": "milk"}),
            Case("Set a timer for ten seconds.", "set_timer", {"amount": 10, "unit": "seconds"}),
            Case("How long is left on my timer?", "check_timers"),
            Case("Yes."),
        ],
    ),
    (
        PANTRY,
        [
            Case("How many eggs do we have?", "count_stock", {"item": "egg"}),
            Case("Throw away the onions.", "throw_away", {"item": "onion"}),
            Case("How many legs does a spider have?"),
            Case("Call me a cab."),
        ],
    ),
    (
        MILES,
        [
            Case("How many kilometers is 26 miles?", "miles_to_kilometers", {"miles": 26}),
            Case("Tell me a story about a lighthouse keeper."),
            Case("Sorry, stop there. What is the capital of France?"),
        ],
    ),
]

FRESH = [
    (
        WEATHER,
        [
            Case("Is it snowing in Helsinki?", "weather", {"city": "helsinki"}),
            Case(
                "Check the weather for Buenos Aires, please.", "weather", {"city": "buenos aires"}
            ),
            Case("What's the temperature in Nairobi right now?", "weather", {"city": "nairobi"}),
            Case("Will I want a jacket in Dublin?", "weather", {"city": "dublin"}),
            Case("What about Madrid?", "weather", {"city": "madrid"}, ASKED_WEATHER),
            Case("Ugh, I hate the rain.", history=ASKED_WEATHER),
            Case("Did the dragon have any friends?", history=STORY),
            Case("My sister lives in Lisbon."),
            Case("How do clouds form?"),
            Case("What language do they speak in Vienna?"),
        ],
    ),
    (
        DESK,
        [
            Case("Start a twelve minute timer for the pasta.", "set_timer", {"minutes": 12}),
            Case("Let me know when 20 minutes are up.", "set_timer", {"minutes": 20}),
            Case("Note that the gate code is 4471.", "add_note", {"text": "4471"}),
            Case("Jot down, return the library books.", "add_note", {"text": "library"}),
            Case("Do I have any notes?", "list_notes"),
            Case("What have I written down so far?", "list_notes"),
            Case("Get rid of note number three.", "delete_note", {"number": 3}),
            Case("Delete the plants note.", "delete_note", {"number": 1}, LISTED),
            Case("Great, that's what I thought.", history=LISTED),
            Case("How many minutes are in a day?"),
            Case("My dog is called Biscuit."),
            Case("What's the highest note on a piano?"),
            Case("Good evening."),
            Case("Tell me a riddle."),
        ],
    ),
    (
        SUMS,
        [
            Case("What's the sum of 120 and 45?", "add", {"a": 120, "b": 45}),
            Case("Can you add nine to sixteen?", "add"),
            Case("Could you tell me the time?", "get_time"),
            Case("Who invented the clock?"),
            Case("I turned forty last week."),
        ],
    ),
    (
        HOUSE,
        [
            Case("Turn off the kitchen light.", "set_light", {"room": "kitchen", "state": "off"}),
            Case("Lights on in the bedroom.", "set_light", {"room": "bedroom", "state": "on"}),
            Case(
                "Text Maria that I'm running late.", "send_message", {"to": "maria", "text": "late"}
            ),
            Case("Where is my order 5521?", "order_status", {"order_id": 5521}),
            Case("Has order 88 shipped yet?", "order_status", {"order_id": 88}),
            Case("How fast does light travel?"),
            Case("Maria is my best friend."),
            Case("What should I cook tonight?"),
            Case("Sorry, say that again?"),
            Case("You've been a big help."),
            Case("Don't send anything yet."),
        ],
    ),
]
