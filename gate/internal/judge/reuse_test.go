package judge

import (
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/net/fetch"
)

func TestEverythingIsDownloadedEachHour(t *testing.T) {
	start := calendar()
	last := lastAnswers{archive: fetch.NewArchive(""), downloadedAt: start}
	for age, wantsDownload := range map[time.Duration]bool{59 * time.Minute: false, time.Hour: true, -time.Second: true} {
		next := last.next(fetch.NewArchive(""), start.Add(age))
		if downloads := !next.downloadedAt.Equal(start); downloads != wantsDownload {
			t.Errorf("after %v, a download: %v", age, downloads)
		}
	}
}
