package child

import (
	"time"

	"troupe/gpu/internal/runner"
	"troupe/messages"
)

// pipeline takes a worker's steps through its runner. With two in flight, the host's
// work for one lies beside the device's for the other:
//
//	device  forward 1         sampling 1  forward 2                        sampling 2
//	host      queue forward 2               report 1, await masks 2, queue sampling 2
type pipeline struct {
	*worker
	// report sends a step's report.
	report func(*messages.StepDone)
	// queuesAhead is set if the worker should look for the next frame while a step runs.
	queuesAhead bool
	// patience is how long to stay awake for a frame that is due.
	patience time.Duration

	// running is a step that is all queued and has not been reported, or nil.
	running *runner.Step
	// ended is closed once the device has done it.
	ended chan struct{}
	// began is when it arrived, or when the step before it ended if that was later.
	began time.Time
}

// serve runs until the worker must end, and returns why.
func (p *pipeline) serve() error {
	for {
		frame, err := p.nextFrame()
		if err != nil {
			return err
		}
		step, isStep := frame.(*messages.Step)
		if !isStep {
			return p.unexpected(frame)
		}
		if err := p.queue(step); err != nil {
			return err
		}
	}
}

// nextFrame answers pings until another frame comes. Meanwhile it reports the
// running step, if that ends.
func (p *pipeline) nextFrame() (messages.Frame, error) {
	patience := p.patience
	for {
		var frame messages.Frame
		if p.running == nil {
			frame = p.poll(patience).frame
		} else if frame = p.frameBeforeEnd(); frame == nil {
			if err := p.finish(); err != nil {
				return nil, err
			}
			continue
		}
		ping, isPing := frame.(*messages.Ping)
		if !isPing {
			return frame, nil
		}
		p.send(&messages.Pong{Number: ping.Number})
		patience = 0
	}
}

// frameBeforeEnd returns a frame that comes while the running step still runs, or else nil.
func (p *pipeline) frameBeforeEnd() messages.Frame {
	if !p.queuesAhead {
		return nil
	}
	select {
	case r := <-p.frames:
		return r.frame
	case <-p.ended:
		return nil
	}
}

// queue gives the device all of a step, and reports the one before it on the way.
func (p *pipeline) queue(frame *messages.Step) error {
	step, err := p.queueForward(frame)
	if err != nil {
		return err
	}
	var masks *messages.Masks
	if frame.AwaitsMasks() {
		if masks, err = p.awaitMasks(); err != nil {
			return err
		}
	}
	if err := step.Sample(masks); err != nil {
		return err
	}
	p.running = step
	if p.queuesAhead {
		ended := make(chan struct{})
		p.ended = ended
		go func() {
			step.Wait()
			close(ended)
		}()
	}
	return nil
}

// queueForward queues a step's forward pass as early as it may. Whatever goes wrong, the
// running step is reported first, since the front blames the oldest that has not been.
func (p *pipeline) queueForward(frame *messages.Step) (*runner.Step, error) {
	if p.running == nil {
		p.began = time.Now()
	}
	var step *runner.Step
	early := false
	failure := guarded(func() (err error) {
		if step, err = p.runner.Prepare(frame); err != nil {
			return err
		}
		if early = p.running != nil && step.MayQueueEarly(p.running); early {
			return step.Forward()
		}
		return nil
	})
	if err := p.finish(); err != nil {
		return nil, err
	}
	if failure != nil || early {
		return step, failure
	}
	return step, step.Forward()
}

// awaitMasks has no deadline. The front declares masks late, even those of a scheduler
// that has died, and the wait ends if the front itself does.
func (p *pipeline) awaitMasks() (*messages.Masks, error) {
	frame, err := p.nextFrame()
	if err != nil {
		return nil, err
	}
	masks, ok := frame.(*messages.Masks)
	if !ok {
		return nil, p.unexpected(frame)
	}
	return masks, nil
}

// finish waits for the running step, if there is one, and reports it.
func (p *pipeline) finish() error {
	if p.running == nil {
		return nil
	}
	frame := p.running.Frame
	results, err := p.running.Results()
	if err != nil {
		return err
	}
	now := time.Now()
	done := &messages.StepDone{ID: frame.ID, Epoch: frame.Epoch, Generation: frame.Generation, Elapsed: now.Sub(p.began), Finished: now}
	if p.start.Rank == 0 {
		done.Rows = results
	}
	if p.start.Setup.AsyncScheduling {
		done.Checksum = checksum(results)
	}
	p.running = nil
	p.began = now
	p.report(done)
	return nil
}
