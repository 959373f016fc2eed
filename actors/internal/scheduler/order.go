package scheduler

import (
	"cmp"
	"slices"
)

// place says who is served first, both in the queue and among the running jobs.
//
// Say that reply A has many choices, and three of them run. They have 0, 1 and 2
// choices before them, and A's next one would have 3. A new reply B has none
// before its first. So B is admitted before A's fourth choice, gets budget and
// room before A's second, and may take the slot of A's third.
type place struct {
	// priority is the request's. Lower goes first.
	priority int
	// choicesBefore counts the running choices of the same reply that go first.
	choicesBefore int
	// turn decides between replies that are otherwise equal.
	turn turn
}

// turn is a position in the order of arrival. A reply takes a new turn, behind
// all that have arrived, whenever one of its choices is admitted.
type turn struct {
	// request is the reply's number, or the newest request's when the turn was taken.
	request uint64
	// serial orders the turns taken behind one request. It is 0 for a first turn.
	serial uint64
}

func (a turn) compare(b turn) int {
	return cmp.Or(cmp.Compare(a.request, b.request), cmp.Compare(a.serial, b.serial))
}

func (a place) compare(b place) int {
	return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.choicesBefore, b.choicesBefore), a.turn.compare(b.turn))
}

// outranks reports whether a waiting job at a may preempt a running job at b. An
// earlier turn is not enough. After the exchange b's reply does not outrank a's,
// so two replies never take a slot back and forth.
func (a place) outranks(b place) bool {
	return a.priority < b.priority || a.priority == b.priority && a.choicesBefore < b.choicesBefore
}

// reply is the jobs of one reply.
type reply struct {
	// priority is that of all its choices.
	priority int
	// turn is the one that its next choice to be admitted will have.
	turn turn
	// waiting is in the order of the choices.
	waiting []*job
	// running is indexed by [place.choicesBefore].
	running []*job
}

// nextPlace returns the place of the next choice to be admitted.
func (r *reply) nextPlace() place { return place{r.priority, len(r.running), r.turn} }

// serviceOrder keeps the waiting and the running jobs in the order of service.
type serviceOrder struct {
	// replies has every reply with a job, by number.
	replies map[uint64]*reply
	// queue has the replies with a waiting job, by their next place.
	queue []*reply
	// waitingJobs counts the jobs in the queue.
	waitingJobs int
	// running is sorted by place.
	running []*job
	// lastTurn is behind every turn that a reply or a job has.
	lastTurn turn
}

func inOrder(a, b *job) int { return a.place.compare(b.place) }

func byNumber(a, b *job) int { return cmp.Compare(a.Request, b.Request) }

func byNextPlace(a, b *reply) int { return a.nextPlace().compare(b.nextPlace()) }

func insert[T any](sorted []T, item T, compare func(a, b T) int) []T {
	at, _ := slices.BinarySearchFunc(sorted, item, compare)
	return slices.Insert(sorted, at, item)
}

func remove[T any](sorted []T, item T, compare func(a, b T) int) []T {
	at, _ := slices.BinarySearchFunc(sorted, item, compare)
	return slices.Delete(sorted, at, at+1)
}

// update changes a reply, and moves it to where it then belongs in the queue.
func (o *serviceOrder) update(r *reply, change func()) {
	if len(r.waiting) > 0 {
		o.queue = remove(o.queue, r, byNextPlace)
	}
	o.waitingJobs -= len(r.waiting)
	change()
	o.waitingJobs += len(r.waiting)
	if len(r.waiting) > 0 {
		o.queue = insert(o.queue, r, byNextPlace)
	}
}

// addWaiting puts a new job in the queue.
func (o *serviceOrder) addWaiting(j *job) {
	number := j.Prompt.Reply
	if o.replies[number] == nil {
		o.replies[number] = &reply{priority: j.Priority, turn: turn{request: number}}
	}
	j.reply = o.replies[number]
	o.lastTurn.request = max(o.lastTurn.request, j.Request)
	o.update(j.reply, func() { j.reply.waiting = insert(j.reply.waiting, j, byNumber) })
}

// removeWaiting forgets a job that is in the queue.
func (o *serviceOrder) removeWaiting(j *job) {
	r := j.reply
	o.update(r, func() { r.waiting = remove(r.waiting, j, byNumber) })
	if len(r.waiting) == 0 && len(r.running) == 0 {
		delete(o.replies, j.Prompt.Reply)
	}
}

// moveToRunning gives a waiting job its reply's next place, and the reply a new turn.
func (o *serviceOrder) moveToRunning(j *job) {
	r := j.reply
	j.place = r.nextPlace()
	o.running = insert(o.running, j, inOrder)
	o.lastTurn.serial++
	o.update(r, func() {
		r.waiting = remove(r.waiting, j, byNumber)
		r.running = append(r.running, j)
		r.turn = o.lastTurn
	})
}

// moveToWaiting puts a running job back in the queue. Its reply's last running
// choice moves up into the gap.
func (o *serviceOrder) moveToWaiting(j *job) {
	r := j.reply
	o.running = remove(o.running, j, inOrder)
	if last := r.running[len(r.running)-1]; last != j {
		o.running = remove(o.running, last, inOrder)
		last.place.choicesBefore = j.place.choicesBefore
		r.running[last.place.choicesBefore] = last
		o.running = insert(o.running, last, inOrder)
	}
	o.update(r, func() {
		r.running = slices.Delete(r.running, len(r.running)-1, len(r.running))
		r.waiting = insert(r.waiting, j, byNumber)
	})
}

// giveBackTurn returns to a reply the turn of a choice that could not finish.
func (o *serviceOrder) giveBackTurn(r *reply, t turn) {
	if t.compare(r.turn) < 0 {
		o.update(r, func() { r.turn = t })
	}
}
