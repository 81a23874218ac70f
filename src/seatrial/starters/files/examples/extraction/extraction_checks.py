"""What must hold in every case, whatever was asked."""

import seatrial


def calls_agree_with_the_reply(transcript: seatrial.Transcript) -> seatrial.Pass | seatrial.Fail:
    for call in transcript.calls:
        for name, value in call.args.items():
            if value != transcript.output[name]:
                return seatrial.Fail(f"{call.name} had {name}={value!r}, and the reply {transcript.output[name]!r}")
    return seatrial.Pass()
