-- A store in format 2. Once a release has written it, this file never changes.
PRAGMA application_id = 1097756776;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE calls (session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, turn INTEGER, id TEXT, record TEXT, PRIMARY KEY (session, turn, id));
INSERT INTO "calls" VALUES('kitchen',2,'"c2"','{"id":"c2","name":"pay","args":{"euros":5},"status":"unknown","result":null,"error":null,"background":false,"turn_id":2,"finished_anyway":false,"reused_from":null,"still_running":false,"ended_at":null,"taken_up":false}');
CREATE TABLE notes (session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, number INTEGER, record TEXT, PRIMARY KEY (session, number));
INSERT INTO "notes" VALUES('kitchen',0,'{"number":0,"before_turn":2,"text":"It rains.","about_turn":1}');
CREATE TABLE pins (session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, key TEXT, record TEXT, PRIMARY KEY (session, key));
INSERT INTO "pins" VALUES('kitchen','"name"','"Ada"');
CREATE TABLE sessions (id TEXT PRIMARY KEY, started_at REAL NOT NULL, spoken_at REAL, usage TEXT, handle TEXT, next_turn INTEGER NOT NULL DEFAULT 1);
INSERT INTO "sessions" VALUES('kitchen',1780000000.0,1780000006.0,'{"input_tokens":240,"output_tokens":80,"thought_tokens":10,"cached_tokens":14,"input_by_modality":{"audio":200},"output_by_modality":{"audio":80},"last_response":{"input_tokens":120,"output_tokens":40,"thought_tokens":5,"cached_tokens":7,"input_by_modality":{"audio":100,"text":20},"output_by_modality":{"audio":40}},"context_tokens":160,"context_window":1000,"cost":0.25,"notice":"Slow down."}','{"handle":"handle-of-window-2","origin":"an origin"}',1);
CREATE TABLE settings (session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, digest TEXT, record TEXT, PRIMARY KEY (session, digest));
INSERT INTO "settings" VALUES('kitchen','13476f977f28e5ae','{"model":"gemini-3.8-live","instructions":"Be brief.","voice":"Kore","thinking":512,"tools":["weather"]}');
CREATE TABLE turns (session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, id INTEGER, settings TEXT, record TEXT, PRIMARY KEY (session, id));
INSERT INTO "turns" VALUES('kitchen',1,'13476f977f28e5ae','{"id":1,"user_text":"What''s the weather in Z\u00fcrich?","text":"It is mild, with rain later.","played_text":"It is mild,","has_audio":true,"interrupted":true,"tool_calls":[{"id":"c1","name":"weather","args":{"city":"Z\u00fcrich"},"status":"timed_out","result":{"celsius":18.5},"error":"It took too long.","background":true,"turn_id":1,"finished_anyway":true,"reused_from":"c0","still_running":false,"ended_at":null,"taken_up":false}],"usage":{"input_tokens":120,"output_tokens":40,"thought_tokens":5,"cached_tokens":7,"input_by_modality":{"audio":100,"text":20},"output_by_modality":{"audio":40}},"started_at":1780000000.5,"completed_at":1780000004.25,"outcome":"incomplete","reason":"dropped","sources":[{"title":"Forecast","url":"https://example.com/"}],"timing":{"speech_ended":1.0,"sent":1.5,"first_audio_received":1.8,"first_audio_played":1.84}}');
CREATE TABLE windows (session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, number INTEGER, record TEXT, PRIMARY KEY (session, number));
INSERT INTO "windows" VALUES('kitchen',2,'{"number":2,"previous":1,"summary":"Talk of rain.","starting_tokens":30,"first_turn":2,"first_note":0,"reset":false}');
COMMIT;
