# A rubric of the kind that teams write by guesswork, for timing an audit.
name: five
instruction: Read the prompt and the response below, and judge the response.
inputs: [prompt, response]
criteria:
  - aspect: Helpfulness
    description: It gives the user what they asked for.
  - aspect: Accuracy
    description: Its statements are true.
  - aspect: Clarity
    description: It is easy to follow.
  - aspect: Complete
    kind: yes_no
    description: Does the response cover every part of the request?
  - aspect: On topic
    kind: flaw
    description: Does the response stray from the request?
