name: support-replies
data: support_replies.csv
instruction: Grade this support agent's reply to a customer's ticket.
inputs: [ticket, reply]
label: score
scale: [1, 5]
id: id
# The rest keeps the demo to a few minutes on two cores. Leave it out for real work.
train_rows: 48
search: {max_aspects: 3, max_criteria: 3, max_rewritten: 1, race_rows: 16}
